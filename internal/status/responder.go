package status

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	maxQuestions = 2048 // waiting for a report; further askers will repeat theirs
	maxSnapshots = 4
	keepSnapshot = 10 * time.Second // after it was last read

	// Making a report competes with locking for the node's mutex. So after each one a responder rests for as long as it
	// has worked, up to this.
	maxRest = 100 * time.Millisecond
)

// A responder answers the questions of one scope. All the questions that wait when it starts on a report, and have
// its query, share that report. So any number of them costs one goroutine and a few reports.
type responder struct {
	running context.Context
	sender  Sender
	report  func(Query) *Report

	mu        sync.Mutex
	waiting   map[question]bool // for a report
	working   bool              // the goroutine that makes reports is running
	lastID    uint64            // of a snapshot
	reads     uint64            // of all snapshots so far
	snapshots []*snapshot       // those of more than one page, oldest first
}

type question struct {
	from  string
	id    uint64
	query Query
}

// A snapshot is a report that stays as it is while askers page through it.
type snapshot struct {
	id     uint64
	query  Query
	report *Report
	reads  uint64      // the responder's count of reads when this one was last read
	expiry *time.Timer // nil unless it is kept
}

func newResponder(running context.Context, sender Sender, report func(Query) *Report) *responder {
	return &responder{
		running: running, sender: sender, report: report, waiting: map[question]bool{},
		lastID: rand.Uint64() >> 1, // so that a restarted member does not continue its predecessor's report
	}
}

// answer returns the reply to a question, or nil if that has to wait.
func (r *responder) answer(from string, m *message) *message {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.snapshot != 0 {
		for _, s := range r.snapshots {
			if s.id == m.snapshot && m.offset < len(s.report.Entries) {
				return r.read(s).page(m.id, m.offset, m.pageBytes)
			}
		}
		// The asker's snapshot was dropped to make room for a newer one, so it starts again on the newest. Making yet
		// another for it would push out somebody else's.
		for _, s := range slices.Backward(r.snapshots) {
			if s.id > m.snapshot && s.query == m.query {
				return r.read(s).firstPage(m.id)
			}
		}
	}

	q := question{from, m.id, m.query}
	if r.waiting[q] {
		return &message{kind: kindWorking, id: m.id}
	}
	if len(r.waiting) < maxQuestions {
		r.waiting[q] = true
	}
	if !r.working {
		r.working = true
		go r.work()
	}
	return nil
}

func (r *responder) work() {
	for questions := r.nextQuestions(); questions != nil; questions = r.nextQuestions() {
		began := time.Now()
		s := r.publish(r.report(questions[0].query), questions)
		for _, q := range questions {
			r.sender.Send(q.from, s.firstPage(q.id).packet())
		}
		r.rest(min(time.Since(began), maxRest))
	}
}

func (r *responder) rest(d time.Duration) {
	if d <= 0 {
		return // work takes no time under testing/synctest, where a timer that is due at once can crash the race detector
	}
	select {
	case <-time.After(d):
	case <-r.running.Done():
	}
}

// nextQuestions returns all the questions that have one query. The map's order picks it, so that none waits for ever.
func (r *responder) nextQuestions() []question {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.working = len(r.waiting) > 0 && r.running.Err() == nil; !r.working {
		return nil
	}
	questions := slices.Collect(maps.Keys(r.waiting))
	query := questions[0].query
	return slices.DeleteFunc(questions, func(q question) bool { return q.query != query })
}

// publish makes report the answer to the questions, and keeps it if they will come back for more pages.
func (r *responder) publish(report *Report, questions []question) *snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, q := range questions {
		delete(r.waiting, q)
	}
	r.lastID++
	s := &snapshot{id: r.lastID, query: questions[0].query, report: report}
	if len(s.firstPage(0).report.Entries) == len(report.Entries) {
		return s
	}
	if len(r.snapshots) == maxSnapshots {
		r.drop(slices.MinFunc(r.snapshots, func(a, b *snapshot) int { return cmp.Compare(a.reads, b.reads) }))
	}
	s.expiry = time.AfterFunc(keepSnapshot, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.drop(s)
	})
	r.snapshots = append(r.snapshots, s)
	return r.read(s)
}

func (r *responder) read(s *snapshot) *snapshot {
	r.reads++
	s.reads = r.reads
	s.expiry.Reset(keepSnapshot)
	return s
}

func (r *responder) drop(s *snapshot) {
	s.expiry.Stop()
	r.snapshots = slices.DeleteFunc(r.snapshots, func(other *snapshot) bool { return other == s })
}

func (s *snapshot) firstPage(id uint64) *message { return s.page(id, 0, minPageBytes) }

// page returns the entries from offset on that take about the given room, and at least one. An asker of the first
// release states no room.
func (s *snapshot) page(id uint64, offset, room int) *message {
	entries, room := s.report.Entries, min(cmp.Or(room, maxPageBytes), maxPageBytes)
	page := &message{kind: kindPage, id: id, snapshot: s.id, offset: offset, total: len(entries)}
	if offset == 0 {
		page.report, room = *s.report, minPageBytes
	}
	end := offset
	for ; end < len(entries) && room > 0; end++ {
		room -= entries[end].size()
	}
	page.report.Entries = entries[offset:end]
	return page
}
