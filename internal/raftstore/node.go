// Package raftstore is the embedded store: versioned records that Raft replicates in the memory of a few voters.
//
// A Node is a passive machine. Events and the time go in, packets and results come out, and the same inputs and seed
// give the same bytes. docs/embedded-store.md explains the protocol and why it is safe.
package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// never is the time of a timer that is not set.
const never = time.Duration(math.MaxInt64)

// Config describes one member's part in the store.
type Config struct {
	Self   string   // this member's address
	Voters []string // 1 to MaxVoters distinct addresses

	// FormerVoters is the list that the group may still have while it is being changed to Voters. It needs level 2.
	FormerVoters []string

	// Level is 2, or else the Node acts as the first release did. The caller passes on packets from a level 1 process only
	// if its Voters and Lease are those of this Config, and at level 1 the same goes for all packets.
	Level int

	Lease  time.Duration
	Rand   *rand.Rand // the source of IDs: no two Nodes may draw the same sequence, even across a restart
	Logger *zap.Logger

	// Send may lose, repeat and reorder. It must not keep body, and is never called for Self.
	Send func(to string, body []byte)

	// Done queues a result and must not call the Node. Any method that is given the time may call it.
	Done func(storecall.Result)

	// QueueDelay returns how long a packet may lie unread at present, because the process is short of processor time.
	QueueDelay func() time.Duration
}

// Counters tell how often a Node took its rare paths.
type Counters struct {
	Founded           uint64 // groups that it founded
	FoundedAnew       uint64 // those of them that succeed a group it knew of
	VotersReplaced    uint64 // restarted voters that it admitted as leader
	Shrinks           uint64 // times that it became the only voter, so that another could leave
	ShrinksProposed   uint64 // times that it set out to
	ListsChanged      uint64 // moves to another list of voters that it led
	SnapshotsRestored uint64
	Panics            uint64 // replicas lost to a panic in Raft or to a log that makes no sense
}

// A Node is a client of the store, and a replica too if its address is among the voters. It is not safe for concurrent
// use. Every now is a reading of the member's monotonic clock.
type Node struct {
	host
	client client
	voter  *voter // nil on a member that does not vote
}

// New returns a Node that has sent nothing yet.
func New(cfg Config, now time.Duration) *Node {
	if cfg.Logger == nil {
		cfg.Logger = zap.NewNop()
	}
	n := &Node{host: host{Config: cfg, now: now, writer: wire.NewWriter(), reader: wire.NewReader(nil)}}
	n.self, n.lease, n.awaited, n.leads = address.New(cfg.Self), timing.Lease(cfg.Lease), n.client.awaits, n.Leading
	n.own = settings{lease: cfg.Lease, level: max(cfg.Level, 1)}
	n.own.voters = union(address.NewList(cfg.Voters))
	if former := union(address.NewList(cfg.FormerVoters)); cfg.Level >= 2 && !sameList(former, n.own.voters) {
		n.own.former = former
	}
	n.client = client{host: &n.host, pace: n.lease, due: never}
	if n.own.all().Contains(n.self) {
		n.voter = newVoter(&n.host)
	}
	return n
}

// Call starts c. It gets exactly one Result, by c.Timeout at the latest, or twice that on a starved process.
func (n *Node) Call(now time.Duration, c storecall.Call) {
	n.now = now
	n.client.start(c)
	n.finishEvent()
}

// Receive handles a packet, and does not keep body. An error means that the packet was dropped as senseless.
func (n *Node) Receive(now time.Duration, from string, body []byte) error {
	n.now = now
	err := n.dispatch(address.New(from), body)
	n.finishEvent()
	return err
}

// Reset says that the connection to addr was reset or refused, so its process has probably died. If that is the leader,
// the search for another begins without waiting for a timeout.
func (n *Node) Reset(now time.Duration, addr string) {
	n.now = now
	n.client.suspect(address.New(addr))
	if n.voter != nil {
		n.voter.suspect(address.New(addr))
	}
	n.finishEvent()
}

// Tick does what is due.
func (n *Node) Tick(now time.Duration) {
	due := n.Deadline()
	n.now = now
	if n.voter != nil {
		n.voter.tick(due)
		n.finishEvent() // before any timeout, so that no result that invites a retry precedes an ErrReplaced
	}
	n.client.tick()
	n.finishEvent()
}

// Deadline returns when Tick is next due, or the greatest Duration if nothing is.
func (n *Node) Deadline() time.Duration {
	if n.voter == nil {
		return n.client.due
	}
	return min(n.client.due, n.voter.deadline())
}

// Voting reports whether this is a full voter of a group with a leader, so that the next voter may be restarted.
func (n *Node) Voting() bool { return n.voter != nil && n.voter.voting() }

// Ready reports whether this process has the vote that it can have for now, so that the next one may be restarted. It
// waits for a change of voters only if that needs nobody else to be started.
func (n *Node) Ready() bool {
	if n.voter == nil {
		return true
	}
	list, change := n.VotersInForce(), n.client.change
	if n.own.asksToReplace(list) && (!change.stalled || sameList(change.To, n.own.voters) && change.WaitingFor.Contains(n.self)) {
		return false
	}
	return len(list) > 0 && (!list.Contains(n.self) || n.Voting())
}

// VotersInForce returns the group's list of voters as this member last knew it, or nil if it has been in no group.
func (n *Node) VotersInForce() address.List {
	if n.voter != nil && (n.Voting() || len(n.client.list) == 0 || n.replicaIsAhead()) {
		return n.voter.inForce
	}
	return n.client.list
}

// replicaIsAhead reports whether the voter knows more than any reply to this process has shown: it has applied more of
// the log, or has since joined a new group, which serves nobody in its first lease. A voter that loses its leader just
// after a change must not go back to the old list, or it would refuse members with the new.
func (n *Node) replicaIsAhead() bool {
	r := n.voter.replica
	switch {
	case r == nil || len(r.state.list) == 0:
		return false
	case r.group != n.client.group:
		return n.voter.joinedAt >= n.client.indexedAt
	}
	return r.state.index > n.client.index
}

// Change returns the change of voters that is under way, as the leader last reported it.
func (n *Node) Change() Change {
	change, list := n.client.change, n.VotersInForce()
	switch {
	case len(change.To) == 0 && n.own.asksToReplace(list):
		return Change{To: n.own.voters, WaitingFor: union(list, n.own.voters)} // no voter has been started with it yet
	case sameList(change.To, list):
		return Change{}
	}
	return change
}

// Released returns level 1 processes for whose sake the store does not serve this one.
func (n *Node) Released() address.List { return n.client.released }

// Rivals returns the leaders of groups that count this process as a voter, and whose voters it does not know.
func (n *Node) Rivals() address.List {
	if n.voter == nil {
		return nil
	}
	return n.voter.rivals()
}

// Leading reports whether this is the Raft leader.
func (n *Node) Leading() bool { return n.voter != nil && n.voter.leading() }

// Retire begins a clean stop: a leader hands over, and a voter says goodbye. The Node goes on answering.
func (n *Node) Retire(now time.Duration) {
	n.now = now
	if n.voter != nil {
		n.voter.retire()
		n.finishEvent()
	}
}

// Retired reports whether what Retire began is done or given up. A member that does not vote has nothing to do.
func (n *Node) Retired() bool { return n.voter == nil || n.voter.retired }

// Deserted reports whether so many voters have said goodbye, this one included, that no majority remains.
func (n *Node) Deserted() bool {
	if n.voter == nil {
		return n.client.isDeserted()
	}
	return n.voter.deserted() || n.voter.replica == nil && n.client.deserted
}

// Counters returns the counts since New.
func (n *Node) Counters() Counters { return n.counters }

// finishEvent runs the Node until only the network or the clock can move it on.
func (n *Node) finishEvent() {
	if n.voter == nil {
		return
	}
	n.voter.advance()
	for i := 0; i < len(n.loopback); i++ {
		if err := n.dispatch(n.self, n.loopback[i]); err != nil {
			n.Logger.Error("the embedded store refused its own message", zap.Error(err))
		}
		n.voter.advance()
	}
	clear(n.loopback)
	n.loopback = n.loopback[:0]
}

func (n *Node) dispatch(from address.Address, body []byte) error {
	var m message
	if err := m.decode(n.reader, body, &n.own); errors.Is(err, errUnknown) {
		return nil
	} else if err != nil {
		return fmt.Errorf("embedded store: %w", err)
	}
	if err := n.checkSender(from, &m); err != nil {
		return fmt.Errorf("embedded store: %w", err)
	}
	switch m.kind {
	case kindReply:
		return n.client.handleReply(from, m.level, &m.reply)
	case kindGoodbye:
		n.client.handleGoodbye(from, m.level, &m.goodbye)
	}
	switch {
	case n.voter == nil: // its address may be in a list that it has not been given yet
		return nil
	case m.kind == kindRequest:
		n.voter.handleRequest(from, &m)
		return nil
	case from.Equal(n.self):
		return nil
	}
	switch sender := n.voter.hear(from, m.level); m.kind {
	case kindRaft:
		return n.voter.handleRaft(sender, m.group, m.raft)
	case kindGoodbye:
		n.voter.handleGoodbye(sender, &m.goodbye)
	case kindDismissal:
		n.voter.handleDismissal(&m.dismissal)
	case kindAnswer:
		n.voter.handleAnswer(sender, m.poll)
	default:
		n.voter.handlePoll(sender, m.poll, m.kind == kindPollBack)
	}
	return nil
}

// checkSender refuses a message that its sender has no business sending. A level 1 sender has this member's list, so
// more can be asked of it.
func (n *Node) checkSender(from address.Address, m *message) error {
	hasID := m.kind == kindRaft || m.kind == kindPoll || m.kind == kindPollBack || m.kind == kindAnswer
	slot := n.own.voters.Index(from)
	switch {
	case len(from.String()) > maxAddressSize && m.kind != kindRequest, m.level < 2 && slot < 0 && m.kind != kindRequest:
		return errors.New("a voter's message from a member that does not vote")
	case m.level < 2 && n.voter == nil && (hasID || m.kind == kindRequest):
		return errors.New("a message for a voter, and this member does not vote")
	case hasID && (from.Equal(n.self) || m.level < 2 && slotOfID(m.sender()) != slot):
		return errors.New("a message with the ID of another voter than its sender")
	}
	return nil
}

// A host is what the client and the voter of one Node share.
type host struct {
	Config
	self     address.Address
	own      settings
	lease    timing.Lease  // the member's own
	now      time.Duration // of the event in hand
	writer   *wire.Writer
	reader   *wire.Reader
	loopback [][]byte // packets to Self, which finishEvent empties
	counters Counters

	awaited func(token uint64) bool // reports whether the client waits for that call
	leads   func() bool             // reports whether the voter is the leader
}

func (h *host) withoutSelf(list address.List) address.List {
	return filter(list, func(addr address.Address) bool { return !addr.Equal(h.self) })
}

func (h *host) send(to address.Address, m *message) { h.multicast(address.List{to}, m) }

func (h *host) multicast(to address.List, m *message) {
	m.level = h.own.level
	body := m.encode(h.writer)
	for _, addr := range to {
		if addr.Equal(h.self) {
			h.loopback = append(h.loopback, bytes.Clone(body))
		} else {
			h.Send(addr.String(), body)
		}
	}
}

// nextPause returns the pause before sending again, given the last pause or zero.
func nextPause(pace timing.Lease, last time.Duration) time.Duration {
	if last == 0 {
		return pace.RaftFirstResend()
	}
	return min(2*last, pace.RaftLongestResend())
}
