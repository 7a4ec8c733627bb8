package raftstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/godmutex/go-dmutex/internal/wire"
)

const (
	maxAppendSize      = 64 << 10 // of the entries in one message, unless it has only one
	maxUncommittedSize = 4 << 20  // at which a leader takes no more proposals
	maxLogSize         = 32 << 20 // at which a replica is given up: no sane leader gets near it
	minLogTail         = 16 << 10
	logTailFactor      = 8
	entryOverhead      = 128 // about what an entry costs in memory, beside its data
)

// A replica is one Raft node with its log and state. It has one ID and belongs to one group for all its life.
type replica struct {
	id, group uint64
	own       *settings
	raw       *raft.RawNode // touched only inside run
	log       *raft.MemoryStorage
	state     *state
	reader    *wire.Reader
	appended  int // bytes since the last compaction

	term, leader uint64
	role         raft.StateType

	output output // of the latest run
}

type output struct {
	messages     []*pb.Message
	swaps        []reply // verdict, token and version of each swap applied
	read         uint64  // the number of the latest read that is confirmed, or zero
	restored     bool    // a snapshot
	reconfigured bool
}

// storage makes a snapshot when Raft asks for one. A stored one could predate the voter that it is sent to, who would
// ignore it.
type storage struct {
	*raft.MemoryStorage
	replica *replica
}

func (s storage) Snapshot() (*pb.Snapshot, error) {
	return s.replica.state.snapshot(s.replica.state.encode()), nil
}

// quietLogger drops Raft's narration. Its Panic methods still panic.
type quietLogger struct{ *zap.SugaredLogger }

func (quietLogger) Warning(...any)                      {}
func (quietLogger) Warningf(string, ...any)             {}
func (l quietLogger) Fatal(args ...any)                 { l.Panic(args...) }
func (l quietLogger) Fatalf(format string, args ...any) { l.Panicf(format, args...) }

// newReplica starts a founder's replica from its configuration, or any other from nothing.
func newReplica(id, group uint64, own *settings, initial configuration) (*replica, error) {
	r := &replica{
		id: id, group: group, own: own,
		log: raft.NewMemoryStorage(), state: newState(), reader: wire.NewReader(nil),
	}
	if len(initial.roster) > 0 {
		// The log starts after a snapshot, so every other replica is sent one and learns the roster from it.
		r.state.index, r.state.term, r.state.configuration, r.term = 1, 1, initial, 1
		err := errors.Join(
			r.log.ApplySnapshot(r.state.snapshot(nil)),
			r.log.SetHardState(&pb.HardState{Term: new(r.term), Commit: new(r.state.index)}),
		)
		if err != nil {
			return nil, err
		}
	}
	var err error
	r.raw, err = raft.NewRawNode(&raft.Config{
		ID:                        id,
		ElectionTick:              2, // unused, as Raft is never ticked, but it must exceed HeartbeatTick
		HeartbeatTick:             1,
		Storage:                   storage{r.log, r},
		MaxSizePerMsg:             maxAppendSize,
		MaxCommittedSizePerReady:  math.MaxUint64, // so a read is never confirmed ahead of the entries that it needs
		MaxUncommittedEntriesSize: maxUncommittedSize,
		MaxInflightMsgs:           256,
		MaxInflightBytes:          maxUncommittedSize,
		PreVote:                   true,
		CheckQuorum:               true,
		StepDownOnRemoval:         true,
		DisableProposalForwarding: true,
		Logger:                    quietLogger{zap.NewNop().Sugar()},
	})
	return r, err
}

func (r *replica) leading() bool { return r.role == raft.StateLeader }

// established reports whether r leads and has applied all that earlier leaders committed.
func (r *replica) established() bool { return r.leading() && r.state.term == r.term }

// check refuses a message that points past the end of the log.
func (r *replica) check(m *pb.Message) error {
	var claimed uint64
	switch {
	case m.GetType() == pb.MsgHeartbeat:
		claimed = m.GetCommit()
	case m.GetType() == pb.MsgAppResp && r.leading() && m.GetTerm() == r.term:
		claimed = m.GetIndex()
	default:
		return nil
	}
	if last, _ := r.log.LastIndex(); claimed > last {
		return fmt.Errorf("embedded store: a %v names entry %d of a log that ends at %d", m.GetType(), claimed, last)
	}
	return nil
}

// commitEarly raises the commit index of a leader's append if the leader and this follower are a majority by themselves.
// The entries are committed as soon as the follower has stored them, so it need not wait a round trip to be told. That
// halves the time in which a voter renews its lease, which counts when every hop waits for a processor.
//
// As in Raft's own rule, the last entry must be of the leader's term. No change of the roster may be pending, because
// it would alter what a majority is. Raft ignores the index if the append does not fit the log.
//
// The leader may now be the last to know that a write has been acknowledged, so its reads wait for the end of its log
// and not for its commit index. A later leader needs no such care: it has the entry, and commits it before it serves.
func (r *replica) commitEarly(m *pb.Message) {
	entries := m.GetEntries()
	isPair := func(e rosterEntry) bool { return e.id == r.id || e.id == m.GetFrom() }
	if len(entries) == 0 || entries[len(entries)-1].GetTerm() != m.GetTerm() || r.state.joint() || !r.state.hasQuorum(isPair) {
		return
	}
	if last, _ := r.log.LastIndex(); last > r.state.index {
		pending, err := r.log.Entries(r.state.index+1, last+1, math.MaxUint64)
		if err != nil || slices.ContainsFunc(pending, changesRoster) {
			return
		}
	}
	if !slices.ContainsFunc(entries, changesRoster) {
		m.Commit = new(max(m.GetCommit(), entries[len(entries)-1].GetIndex()))
	}
}

func changesRoster(entry *pb.Entry) bool { return entry.GetType() == pb.EntryConfChangeV2 }

// stepLocal gives Raft a message that its own clock would produce. Raft takes those only from a local thread.
func stepLocal(raw *raft.RawNode, kind pb.MessageType) {
	_ = raw.Step(&pb.Message{Type: &kind, From: new(raft.LocalApplyThread)})
}

func sendHeartbeats(raw *raft.RawNode) { stepLocal(raw, pb.MsgBeat) }

// stepDown ends a leader's term of office. The first check marks every follower as silent, and the second finds them so.
func stepDown(raw *raft.RawNode) {
	stepLocal(raw, pb.MsgCheckQuorum)
	stepLocal(raw, pb.MsgCheckQuorum)
}

// run does action and all the work that follows, and fills r.output. After an error the replica must be dropped.
func (r *replica) run(action func(*raft.RawNode)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic in Raft: %v", cause)
		}
	}()
	clear(r.output.messages)
	r.output = output{messages: r.output.messages[:0], swaps: r.output.swaps[:0]}
	action(r.raw)
	for r.raw.HasReady() {
		ready := r.raw.Ready()
		if err := r.absorb(&ready); err != nil {
			return err
		}
		r.raw.Advance(ready)
		for _, m := range ready.Messages {
			if m.GetType() == pb.MsgSnap {
				// Raft would wait for ever to hear of a lost snapshot. This way the next probe finds out.
				r.raw.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
			}
		}
	}
	return r.maybeCompact()
}

func (r *replica) absorb(ready *raft.Ready) (err error) {
	if ready.SoftState != nil {
		r.leader, r.role = ready.Lead, ready.RaftState
	}
	if !raft.IsEmptyHardState(ready.HardState) {
		r.term = ready.GetTerm()
	}
	if !raft.IsEmptySnap(ready.Snapshot) {
		if r.state, err = decodeState(ready.Snapshot.GetData(), r.own); err != nil {
			return err
		}
		if err := r.log.ApplySnapshot(r.state.snapshot(nil)); err != nil {
			return err
		}
		r.output.restored, r.output.reconfigured = true, true
	}
	if err := r.log.Append(ready.Entries); err != nil {
		return err
	}
	for _, entry := range ready.Entries {
		r.appended += entrySize(entry)
	}
	for _, entry := range ready.CommittedEntries {
		if err := r.apply(entry); err != nil {
			return fmt.Errorf("log entry %d: %w", entry.GetIndex(), err)
		}
	}
	for _, confirmed := range ready.ReadStates {
		r.output.read = max(r.output.read, binary.LittleEndian.Uint64(confirmed.RequestCtx))
	}
	r.explainRefusals(ready.Messages)
	r.output.messages = append(r.output.messages, ready.Messages...)
	return nil
}

func (r *replica) apply(entry *pb.Entry) error {
	s := r.state
	if len(s.roster) == 0 {
		return errors.New("it precedes the first snapshot")
	}
	if entry.GetType() == pb.EntryConfChangeV2 {
		// Before the index moves: Raft may ask for a snapshot in here, and that must be of one instant.
		if err := r.reconfigure(entry.GetData()); err != nil {
			return err
		}
	}
	s.index, s.term = entry.GetIndex(), entry.GetTerm()
	if entry.GetType() != pb.EntryNormal || len(entry.GetData()) == 0 {
		return nil
	}
	var q request
	r.reader.Reset(entry.GetData())
	q.decode(r.reader)
	switch {
	case errors.Is(r.reader.Err(), errUnknown):
	case r.reader.Err() != nil:
		return r.reader.Err()
	case q.op == opOpen:
		s.open = true
	case q.op == opSettle:
		s.settled = !s.joint()
	case q.isSwap():
		verdict, version := s.swap(&q)
		r.output.swaps = append(r.output.swaps, reply{verdict: verdict, token: q.token, version: version})
	}
	return nil
}

func (r *replica) reconfigure(data []byte) error {
	change := new(pb.ConfChangeV2)
	if err := proto.Unmarshal(data, change); err != nil {
		return err
	}
	s, applied := r.state, r.raw.ApplyConfChange(change)
	next := configuration{list: s.list}
	switch {
	case change.LeaveJoint():
		next.list, next.roster = s.nextList, s.roster
	case len(change.GetContext()) > 0 && r.own.level >= 2:
		var err error
		if next, err = decodeConfiguration(change.GetContext()); err != nil {
			return err
		}
	default:
		next.roster, _ = rosterBySlot(applied.GetVoters(), s.list, r.own.lease)
	}
	sameIDs := slices.Equal(slices.Sorted(slices.Values(next.roster.ids())), applied.GetVoters())
	if !sameIDs || len(applied.GetLearners())+len(applied.GetLearnersNext()) > 0 {
		return errors.New("it does not leave one voter at each address")
	}
	if len(applied.GetVotersOutgoing()) > 0 {
		s.outgoing, s.nextList = s.roster, next.list
	} else {
		s.list, s.outgoing, s.nextList = next.list, nil, nil
	}
	s.roster, s.settled, r.output.reconfigured = next.roster, false, true
	return nil
}

func entrySize(entry *pb.Entry) int { return len(entry.GetData()) + entryOverhead }

// maybeCompact keeps several times as much of the applied log as the records take, which is about a lease's worth of
// their renewals. With less, a follower of a busy store falls off the log's end in the time that it takes to read a
// snapshot, and is sent one after another.
func (r *replica) maybeCompact() error {
	tail := minLogTail + logTailFactor*r.state.size
	if r.appended < tail {
		return nil
	}
	r.appended = 0
	first, _ := r.log.FirstIndex()
	last, _ := r.log.LastIndex()
	if last < first {
		return nil
	}
	entries, err := r.log.Entries(first, last+1, math.MaxUint64)
	if err != nil {
		return err
	}
	kept := 0
	for i := len(entries) - 1; i >= 0; i-- {
		kept += entrySize(entries[i])
		if index := entries[i].GetIndex(); kept > tail && index <= r.state.index {
			return r.log.Compact(index)
		}
		if kept > maxLogSize {
			return fmt.Errorf("more than %d bytes of the log are not committed", maxLogSize)
		}
	}
	return nil
}
