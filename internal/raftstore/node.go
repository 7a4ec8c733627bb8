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
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// never is the time of a timer that is not set.
const never = time.Duration(math.MaxInt64)

// Config describes one member's part in the store.
type Config struct {
	Self   string   // this member's address
	Voters []string // 1 to MaxVoters distinct addresses, sorted by lower case; the same on every member
	Lease  time.Duration
	Rand   *rand.Rand // the source of IDs: no two Nodes may draw the same sequence, even across a restart
	Logger *zap.Logger

	// Send may lose, repeat and reorder. It must not keep body, and is never called for Self.
	Send func(to string, body []byte)

	// Done queues a result and must not call the Node. Any method that is given the time may call it.
	Done func(storecall.Result)
}

// Counters tell how often a Node took its rare paths.
type Counters struct {
	Founded           uint64 // groups that it founded
	FoundedAnew       uint64 // those of them that succeed a group it knew of
	VotersReplaced    uint64 // restarted voters that it admitted as leader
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
	n.lease, n.awaited, n.leads = timing.Lease(cfg.Lease), n.client.awaits, n.Leading
	n.slot = n.slotOf(cfg.Self)
	n.client = client{host: &n.host, leader: noSlot, due: never}
	if n.slot != noSlot {
		n.voter = newVoter(&n.host)
	}
	return n
}

// Call starts c. It gets exactly one Result, by c.Timeout at the latest.
func (n *Node) Call(now time.Duration, c storecall.Call) {
	n.now = now
	n.client.start(c)
	n.finishEvent()
}

// Receive handles a packet, and does not keep body. An error means that the packet was dropped as senseless.
func (n *Node) Receive(now time.Duration, from string, body []byte) error {
	n.now = now
	err := n.dispatch(from, body)
	n.finishEvent()
	return err
}

// Reset says that the connection to addr was reset or refused, so its process has probably died. If that is the leader,
// the search for another begins without waiting for a timeout.
func (n *Node) Reset(now time.Duration, addr string) {
	n.now = now
	if slot := n.slotOf(addr); slot != noSlot {
		n.client.suspect(slot)
		if n.voter != nil {
			n.voter.suspect(slot)
		}
		n.finishEvent()
	}
}

// Tick does what is due.
func (n *Node) Tick(now time.Duration) {
	n.now = now
	if n.voter != nil {
		n.voter.tick()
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
func (n *Node) Retired() bool { return n.voter == nil || n.voter.departed.has(n.slot) }

// Deserted reports whether so many voters have said goodbye, this one included, that no majority remains.
func (n *Node) Deserted() bool {
	if n.voter != nil {
		return !n.isMajority(n.everyone() &^ n.voter.departed)
	}
	return !n.isMajority(n.everyone() &^ n.client.departed)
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
		if err := n.dispatch(n.Self, n.loopback[i]); err != nil {
			n.Logger.Error("the embedded store refused its own message", zap.Error(err))
		}
		n.voter.advance()
	}
	clear(n.loopback)
	n.loopback = n.loopback[:0]
}

func (n *Node) dispatch(from string, body []byte) error {
	var m message
	if err := m.decode(n.reader, body, len(n.Voters)); errors.Is(err, errUnknown) {
		return nil
	} else if err != nil {
		return fmt.Errorf("embedded store: %w", err)
	}
	slot := n.slotOf(from)
	switch {
	case slot == noSlot && m.kind != kindRequest:
		return errors.New("embedded store: a voter's message from a member that does not vote")
	case m.kind == kindReply:
		return n.client.handleReply(slot, &m.reply)
	case m.kind == kindGoodbye:
		n.client.handleGoodbye(slot, m.goodbye.departed)
		if n.voter != nil && slot != n.slot {
			n.voter.handleGoodbye(slot, &m.goodbye)
		}
		return nil
	case n.voter == nil:
		return errors.New("embedded store: a message for a voter, and this member does not vote")
	case m.kind == kindRequest:
		n.voter.handleRequest(from, slot, m.request)
		return nil
	case slot == n.slot || slotOfID(m.sender()) != slot:
		return errors.New("embedded store: a message with the ID of another voter than its sender")
	case m.kind == kindRaft:
		return n.voter.handleRaft(slot, m.group, m.raft)
	case m.kind == kindAnswer:
		n.voter.handleAnswer(slot, m.poll)
	default:
		n.voter.handlePoll(slot, m.poll, m.kind == kindPollBack)
	}
	return nil
}

// A host is what the client and the voter of one Node share.
type host struct {
	Config
	slot     int           // of Self, or noSlot
	now      time.Duration // of the event in hand
	writer   *wire.Writer
	reader   *wire.Reader
	loopback [][]byte // packets to Self, which finishEvent empties
	counters Counters
	lease    timing.Lease

	awaited func(token uint64) bool // reports whether the client waits for that call
	leads   func() bool             // reports whether the voter is the leader
}

func (h *host) slotOf(address string) int {
	return slices.IndexFunc(h.Voters, func(voter string) bool { return strings.EqualFold(voter, address) })
}

func (h *host) everyone() slotSet         { return 1<<len(h.Voters) - 1 }
func (h *host) isMajority(s slotSet) bool { return s.count() > len(h.Voters)/2 }

// addresses lists the voters in s for a person to read.
func (h *host) addresses(s slotSet) string {
	var list []string
	for slot, address := range h.Voters {
		if s.has(slot) {
			list = append(list, address)
		}
	}
	return strings.Join(list, ", ")
}

func (h *host) send(to string, m *message) { h.transmit(to, m.encode(h.writer)) }

func (h *host) multicast(to slotSet, m *message) {
	body := m.encode(h.writer)
	for slot, address := range h.Voters {
		if to.has(slot) {
			h.transmit(address, body)
		}
	}
}

func (h *host) transmit(to string, body []byte) {
	if strings.EqualFold(to, h.Self) {
		h.loopback = append(h.loopback, bytes.Clone(body))
	} else {
		h.Send(to, body)
	}
}

// nextPause returns the pause before sending again, given the last pause or zero.
func (h *host) nextPause(last time.Duration) time.Duration {
	if last == 0 {
		return h.lease.RaftFirstResend()
	}
	return min(2*last, h.lease.RaftLongestResend())
}
