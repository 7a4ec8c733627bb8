package term

import (
	"bytes"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/timing"
)

// These tests concern what a script cannot show: the clock, and the state between two events of a pass.

// A node is one member's engine and term. The member with incarnation 1 is the coordinator.
type node struct {
	engine *engine.Engine
	term   *Term
	inbox  []grant.Packet
}

// A trio is three members at one instant. Nothing is delivered to a member that has not entered the term.
type trio map[uint64]*node

var firstView = View{Epoch: 1, Members: []uint64{1, 2, 3}}

func newTrio(t *testing.T, entering ...uint64) trio {
	nodes := trio{1: {}, 2: {}, 3: {}}
	for _, self := range entering {
		n := nodes[self]
		n.engine = engine.New(engine.Config{ScoutPatience: time.Second}, quietHost{})
		env := n.engine.Environment()
		env.Lease = timing.Lease(time.Second)
		n.term = New(0, Config{Environment: env, ID: 1, Self: self, Coordinator: 1, Transmit: func(to uint64, p grant.Packet) {
			p.Link.Messages = bytes.Clone(p.Link.Messages)
			nodes[to].inbox = append(nodes[to].inbox, p)
		}}, firstView, nil)
		n.engine.Attach(0, n.term)
	}
	nodes.settle(t)
	return nodes
}

// settle finishes every pass and delivers every packet.
func (nodes trio) settle(t *testing.T) {
	for busy := true; busy; {
		busy = false
		for _, self := range firstView.Members {
			n := nodes[self]
			if n.term == nil {
				continue
			}
			for ; len(n.inbox) > 0; n.inbox = n.inbox[1:] {
				require.NoError(t, n.term.Receive(0, n.inbox[0]))
				n.engine.Settle(0)
			}
			for n.engine.Deadline() == 0 {
				n.engine.Tick(0)
			}
			busy = busy || n.term.Link().NeedsFlush()
			n.term.Link().Flush(0)
		}
	}
}

func (n *node) acquire(name string, options engine.Options) *engine.Request {
	r := new(engine.Request)
	n.engine.Acquire(0, r, name, options)
	return r
}

// A client lists the store only when a packet gives it a reason, and the term cannot open without its report.
func TestTheCoordinatorKeepsCallingAMemberThatHasNotReported(t *testing.T) {
	nodes := newTrio(t, 1, 2)
	coordinator, late := nodes[1].term, nodes[3]
	for now := time.Duration(0); now < 10*time.Second; now += time.Millisecond {
		if now == 9*time.Second {
			late.inbox = nil
		}
		if coordinator.Deadline() <= now {
			coordinator.Tick(now)
			coordinator.Link().Flush(now)
		}
	}
	require.False(t, coordinator.Open())
	require.NotEmpty(t, late.inbox)
	require.Greater(t, coordinator.Silence(10*time.Second, 3), 9*time.Second, "so membership can find the cut")
}

// A client cannot write the view that brings a new epoch, and locking a cached name sends no packet.
func TestTheCoordinatorHearsEachTimeThatAMembersTokensRunLow(t *testing.T) {
	nodes := newTrio(t, 1, 2, 3)
	coordinator, member := nodes[1], nodes[2]
	first := member.acquire("x", engine.Options{})
	nodes.settle(t)
	member.engine.Release(0, first)

	for epoch := uint64(1); epoch <= 2; epoch++ {
		const halfOfAnEpoch = 1 << 25
		member.term.Clock().Observe(grant.Packet{Epoch: epoch, Time: halfOfAnEpoch - 10})
		for range 20 {
			member.engine.Release(0, member.acquire("x", engine.Options{}))
		}
		nodes.settle(t)
		require.True(t, coordinator.term.Clock().RunsLow())

		for _, n := range []*node{coordinator, member} {
			n.term.Update(0, View{Epoch: epoch + 1, Members: firstView.Members})
			n.engine.Settle(0)
		}
	}
}

func TestNoCallerWaitsForTheCoordinatorsPassesOverOtherNames(t *testing.T) {
	for name, test := range map[string]struct {
		holder    uint64
		beginPass func(coordinator *Term)
	}{
		"dropping a member":  {3, func(c *Term) { c.Update(0, View{Epoch: 2, Members: []uint64{1, 2}}) }},
		"informing a deputy": {1, func(c *Term) { c.AppointDeputy(2) }},
	} {
		t.Run(name, func(t *testing.T) {
			nodes := newTrio(t, 1, 2, 3)
			coordinator := nodes[1]
			coordinator.acquire("held", engine.Options{})
			for i := range 10_000 {
				nodes[test.holder].acquire(strconv.Itoa(i), engine.Options{})
			}
			nodes.settle(t)

			test.beginPass(coordinator.term)
			require.Equal(t, engine.Busy, coordinator.acquire("held", engine.Options{Limited: true}).State())
			require.Equal(t, engine.Held, coordinator.acquire("semaphore", engine.Options{Slots: 4}).State())
			var inquiry engine.Inquiry
			coordinator.engine.Watch(0, &inquiry, "held")
			require.Len(t, inquiry.Holders(), 1)
			require.Zero(t, coordinator.engine.Deadline(), "the pass goes on")
		})
	}
}
