package status

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/godmutex/go-dmutex/transport"
)

const (
	firstPageBytes = 2 << 10 // small, as it goes to many askers at once
	fullPageBytes  = 64 << 10

	maxQuestions = 2048 // waiting for a report; further askers will repeat theirs
	maxSnapshots = 4
	keepSnapshot = 10 * time.Second // after it was last read

	// Making a report takes the node's lock, so a desk rests for as long as it has worked, up to this.
	maxRest = 100 * time.Millisecond
)

// A desk answers the questions of one scope. All that wait when it starts on a report share that report, so any
// number of them costs one goroutine and a few reports.
type desk struct {
	running   context.Context
	transport transport.Transport
	report    func() *Report

	mu        sync.Mutex
	waiting   map[question]bool
	working   bool
	lastID    uint64
	reads     uint64
	snapshots []*snapshot // those of more than one page, oldest first
}

type question struct {
	from string
	id   uint64
}

// A snapshot is a report that stays as it is while askers page through it.
type snapshot struct {
	id     uint64
	report *Report
	reads  uint64      // the desk's count of reads when this one was last read
	expiry *time.Timer // nil unless it is kept
}

func (d *desk) init(running context.Context, t transport.Transport, report func() *Report) {
	d.running, d.transport, d.report = running, t, report
	d.waiting = map[question]bool{}
	d.lastID = rand.Uint64() >> 1 // so that a restarted member does not continue its predecessor's report
}

// answer returns the reply to a question, or nil if that has to wait.
func (d *desk) answer(from string, m *message) *message {
	d.mu.Lock()
	defer d.mu.Unlock()
	if m.snapshot != 0 {
		for _, s := range d.snapshots {
			if s.id == m.snapshot && m.offset < len(s.report.Entries) {
				return d.read(s).page(m.id, m.offset)
			}
		}
		// Its snapshot has made room for a newer one. Making yet another would push out somebody else's.
		if last := len(d.snapshots) - 1; last >= 0 && d.snapshots[last].id > m.snapshot {
			return d.read(d.snapshots[last]).page(m.id, 0)
		}
	}

	q := question{from, m.id}
	if d.waiting[q] {
		return &message{kind: kindWorking, id: m.id}
	}
	if len(d.waiting) < maxQuestions {
		d.waiting[q] = true
	}
	if !d.working {
		d.working = true
		go d.work()
	}
	return nil
}

func (d *desk) work() {
	for questions := d.nextQuestions(); questions != nil; questions = d.nextQuestions() {
		began := time.Now()
		s := d.publish(d.report(), questions)
		for _, q := range questions {
			d.transport.Send(q.from, s.page(q.id, 0).packet())
		}
		select {
		case <-time.After(min(time.Since(began), maxRest)):
		case <-d.running.Done():
		}
	}
}

func (d *desk) nextQuestions() []question {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.working = len(d.waiting) > 0 && d.running.Err() == nil; !d.working {
		return nil
	}
	return slices.Collect(maps.Keys(d.waiting))
}

// publish makes report the answer to the questions, and keeps it if they will come back for more pages.
func (d *desk) publish(report *Report, questions []question) *snapshot {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range questions {
		delete(d.waiting, q)
	}
	d.lastID++
	s := &snapshot{id: d.lastID, report: report}
	if len(s.page(0, 0).report.Entries) == len(report.Entries) {
		return s
	}
	if len(d.snapshots) == maxSnapshots {
		d.drop(slices.MinFunc(d.snapshots, func(a, b *snapshot) int { return cmp.Compare(a.reads, b.reads) }))
	}
	s.expiry = time.AfterFunc(keepSnapshot, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.drop(s)
	})
	d.snapshots = append(d.snapshots, s)
	return d.read(s)
}

func (d *desk) read(s *snapshot) *snapshot {
	d.reads++
	s.reads = d.reads
	s.expiry.Reset(keepSnapshot)
	return s
}

func (d *desk) drop(s *snapshot) {
	s.expiry.Stop()
	d.snapshots = slices.DeleteFunc(d.snapshots, func(other *snapshot) bool { return other == s })
}

func (s *snapshot) page(id uint64, offset int) *message {
	entries, room := s.report.Entries, fullPageBytes
	page := &message{kind: kindPage, id: id, snapshot: s.id, offset: offset, total: len(entries)}
	if offset == 0 {
		page.report, room = *s.report, firstPageBytes
	}
	end := offset
	for ; end < len(entries) && room > 0; end++ {
		room -= entries[end].size()
	}
	page.report.Entries = entries[offset:end]
	return page
}
