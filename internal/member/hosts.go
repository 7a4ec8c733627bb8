package member

import (
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

type engineHost struct{ m *Member }

func (h engineHost) Transmit(to int, packet []byte) {
	h.m.sendTo(h.m.addrs[to], h.m.incarnations[to], wire.Locks, packet)
}
func (h engineHost) Answered(r *engine.Request)          { h.m.host.Answered(r) }
func (h engineHost) Lost(r *engine.Request, cause error) { h.m.host.Lost(r, cause) }

type membershipHost struct{ m *Member }

func (h membershipHost) Call(c storecall.Call) {
	switch {
	case h.m.storeFault != nil:
		h.m.results = append(h.m.results, storecall.Result{ID: c.ID, Err: h.m.storeFault})
	case h.m.raft != nil:
		h.m.raft.Call(h.m.now.Mono, c)
	default:
		h.m.host.Call(c)
	}
}

func (h membershipHost) Send(to string, incarnation uint64, message []byte) {
	h.m.sendTo(to, incarnation, wire.Membership, message)
}

func (h membershipHost) Entered(view *membership.View, self int) {
	m := h.m
	peers := make([]election.Peer, len(view.Members))
	m.addrs, m.positions = make([]string, len(peers)), make(map[string]int, len(peers))
	m.incarnations = make([]uint64, len(peers))
	for i, member := range view.Members {
		m.incarnations[i] = member.ID()
		peers[i] = election.Peer{Addr: member.Addr, Priority: member.Priority}
		m.addrs[i] = member.Addr
		m.positions[member.Addr], m.positions[strings.ToLower(member.Addr)] = i, i
	}
	m.entered, m.told = true, answers{}
	m.engine.Enter(m.now.Mono, engine.View{Epoch: view.Epoch, ID: view.ID, Members: peers, Self: self})
}

func (h membershipHost) Lapsed(cause error) {
	h.m.addrs, h.m.positions = nil, nil
	h.m.host.Lapsed(cause)
	h.m.engine.Lapse(h.m.now.Mono, cause)
}

func (h membershipHost) HandOverComplete() bool { return h.m.engine.Open() }
func (h membershipHost) NeedsNewView() bool     { return h.m.engine.NeedsNewView() }
func (h membershipHost) HasLostHolds() bool     { return h.m.engine.HasLostHolds() }

// The member states BaseLevel, so it is never in a term.
func (h membershipHost) NeedsNewTerm() bool   { return false }
func (h membershipHost) DeputyInformed() bool { return false }
func (h membershipHost) AppointDeputy(string) {}

func (h membershipHost) Silence(member int) time.Duration {
	return h.m.engine.Silence(h.m.now.Mono, member)
}
