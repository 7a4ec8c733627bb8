package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// These limits keep a snapshot, the largest packet, under 1 MiB: maxStoreSize, 18 bytes for each receipt, and the
// configuration in under 32 KiB.
const (
	maxKeySize     = 255
	maxValueSize   = 256 << 10
	maxStoreSize   = 704 << 10 // keys and values, with recordOverhead for each
	recordOverhead = 16        // the most that encoding adds to a record
	minReceipts    = 256
	maxReceipts    = 16384
)

func checkRecord(key string, value []byte) error {
	if key == "" || len(key) > maxKeySize {
		return fmt.Errorf("a key of %d bytes, where 1 to %d are allowed", len(key), maxKeySize)
	}
	if len(value) > maxValueSize {
		return fmt.Errorf("a value of %d bytes, where at most %d are allowed", len(value), maxValueSize)
	}
	return nil
}

func recordSize(key string, value []byte) int { return len(key) + len(value) + recordOverhead }

// A state is what Raft replicates: the effect of the log up to index.
type state struct {
	index, term uint64
	configuration
	open    bool // the first Lease is over
	settled bool // opSettle has followed the last change of roster

	records []store.Record // sorted by key; a value is never changed in place
	size    int            // the sum of recordSize

	// The latest swaps, so that a repeated one gets its first outcome and has no second effect.
	receipts  []receipt      // oldest first
	byToken   map[uint64]int // position in receipts, plus dropped
	dropped   int
	forgotten uint64 // no swap after this index lacks a receipt
}

type receipt struct {
	token, index uint64
	conflict     bool
}

func newState() *state { return &state{byToken: make(map[uint64]int)} }

// versionAt is the version that a swap at index writes. The group's ID is an offset, so that a version read in one
// group matches nothing in the next.
func versionAt(group, index uint64) int64 { return int64(group + index) }

// locate returns the position in s.records that a key has, or would have.
func (s *state) locate(key string) (at int, exists bool) {
	return slices.BinarySearchFunc(s.records, key, func(r store.Record, key string) int { return strings.Compare(r.Key, key) })
}

// swap applies the entry at s.index.
func (s *state) swap(q *request) (verdict, int64) {
	if position, ok := s.byToken[q.token]; ok {
		return s.receipts[position-s.dropped].outcome(q)
	}
	at, exists := s.locate(q.key)
	var version int64
	size := s.size
	if exists {
		version = s.records[at].Version
		size -= recordSize(q.key, s.records[at].Value)
	}
	if q.op == opPut {
		size += recordSize(q.key, q.value)
	}
	// An earlier copy that has lost its receipt would have met this same version and changed it.
	untouched := exists && version == q.old && version <= versionAt(q.group, q.anchor)
	if q.anchor < s.forgotten && !untouched {
		return verdictForgotten, 0
	}

	done := receipt{token: q.token, index: s.index, conflict: version != q.old}
	if !done.conflict {
		if size > maxStoreSize {
			return verdictFull, 0
		}
		s.size = size
		record := store.Record{Key: q.key, Version: versionAt(q.group, s.index), Value: q.value}
		switch {
		case q.op == opPut && exists:
			s.records[at] = record
		case q.op == opPut:
			s.records = slices.Insert(s.records, at, record)
		case exists:
			s.records = slices.Delete(s.records, at, at+1)
		}
	}
	s.remember(done) // a conflict too: a create that was refused must not succeed later, when the key is gone
	// A record is swapped five times in a Lease, and a call's anchor is seldom older than one.
	for keep := min(minReceipts+8*len(s.records), maxReceipts); len(s.receipts) > keep; {
		s.forgotten = s.receipts[0].index
		delete(s.byToken, s.receipts[0].token)
		s.receipts = s.receipts[1:]
		s.dropped++
	}
	return done.outcome(q)
}

func (s *state) remember(r receipt) {
	s.byToken[r.token] = s.dropped + len(s.receipts)
	s.receipts = append(s.receipts, r)
}

func (r receipt) outcome(q *request) (verdict, int64) {
	switch {
	case r.conflict:
		return verdictConflict, 0
	case q.op == opDelete:
		return verdictDone, 0
	}
	return verdictDone, versionAt(q.group, r.index)
}

// snapshot wraps data, the encoding of s.
func (s *state) snapshot(data []byte) *pb.Snapshot {
	configuration := &pb.ConfState{Voters: s.roster.ids(), VotersOutgoing: s.outgoing.ids(), AutoLeave: new(s.joint())}
	return &pb.Snapshot{
		Data:     data,
		Metadata: &pb.SnapshotMetadata{Index: new(s.index), Term: new(s.term), ConfState: configuration},
	}
}

// encode returns a record of two others. The first is all that level 1 knows of, and the second is the configuration.
func (s *state) encode() []byte { return joinSnapshot(s.encodeContent(), s.configuration.encode()) }

func joinSnapshot(content, configuration []byte) []byte {
	w := wire.NewWriter()
	w.Bytes(content)
	w.Bytes(configuration)
	return w.Record()
}

func splitSnapshot(data []byte) (content, configuration []byte) {
	r := wire.NewReader(data)
	return r.Bytes(), r.Bytes()
}

func (s *state) encodeContent() []byte {
	w := wire.NewWriter()
	w.Uint(s.index)
	w.Uint(s.term)
	w.Bool(s.open)
	w.Bool(s.settled)
	w.Bool(s.joint())
	for _, id := range slices.Concat(s.roster, s.level1Outgoing()).ids() {
		w.Uint(id)
	}
	encodeRecords(w, s.records)
	w.Uint(s.forgotten)
	w.Count(len(s.receipts))
	for _, r := range s.receipts {
		w.Uint(r.token)
		if r.conflict {
			w.Int(-int64(r.index))
		} else {
			w.Int(int64(r.index))
		}
	}
	return w.Record()
}

// decodeState returns a state that shares nothing with data. A snapshot from a level 1 voter has no configuration, and
// then that follows from the receiver's own settings.
func decodeState(data []byte, own *settings) (*state, error) {
	content, configuration := splitSnapshot(data)
	r, s := wire.NewReader(content), newState()
	s.index, s.term = r.UintUpTo(maxIndex), r.UintUpTo(maxIndex)
	s.open, s.settled = r.Bool(), r.Bool()
	if joint := r.Bool(); len(configuration) > 0 {
		var err error
		s.configuration, err = decodeConfiguration(configuration)
		r.Fail(err)
		decodeIDs(r, len(s.roster)+len(s.level1Outgoing()))
	} else {
		s.list, s.roster, s.foundingWait = own.voters, decodeRosterBySlot(r, own), own.lease
		if joint {
			s.nextList, s.outgoing = own.voters, decodeRosterBySlot(r, own)
		}
	}
	s.records = decodeRecords(r)
	for _, record := range s.records {
		s.size += recordSize(record.Key, record.Value)
	}
	s.forgotten = r.UintUpTo(s.index)
	for range r.Count(maxReceipts) {
		token, index := r.Uint(), r.Int()
		s.remember(receipt{token: token, index: uint64(max(index, -index)), conflict: index < 0})
	}
	if s.index == 0 || s.term == 0 || s.size > maxStoreSize || len(s.byToken) != len(s.receipts) {
		r.Fail(errors.New("a snapshot of an impossible state"))
	}
	return s, r.Err()
}

func decodeIDs(r *wire.Reader, count int) []uint64 {
	ids := make([]uint64, count)
	for i := range ids {
		ids[i] = decodeID(r)
	}
	return ids
}

func decodeRosterBySlot(r *wire.Reader, own *settings) roster {
	entries, ok := rosterBySlot(decodeIDs(r, len(own.voters)), own.voters, own.lease)
	if !ok {
		r.Fail(errors.New("a roster without one voter in each slot"))
	}
	return entries
}

func encodeRecords(w *wire.Writer, records []store.Record) {
	w.Count(len(records))
	for _, record := range records {
		w.String(record.Key)
		w.Int(record.Version)
		w.Bytes(record.Value)
	}
}

// decodeRecords returns records that share nothing with the reader's. No value is nil, which would mean a deletion.
func decodeRecords(r *wire.Reader) []store.Record {
	records := make([]store.Record, r.Count(maxStoreSize/recordOverhead))
	previous := ""
	for i := range records {
		record := store.Record{Key: r.String(), Version: decodeVersion(r), Value: bytes.Clone(r.Bytes())}
		if record.Key <= previous || record.Version == 0 {
			r.Fail(errors.New("records out of order or without a version"))
			return nil
		}
		if record.Value == nil {
			record.Value = []byte{}
		}
		r.Fail(checkRecord(record.Key, record.Value))
		records[i], previous = record, record.Key
	}
	return records
}
