package member

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

type membershipHost struct{ m *Member }

func (h membershipHost) Call(c storecall.Call) { h.m.callStore(c) }

func (h membershipHost) Send(to string, incarnation uint64, message []byte) {
	h.m.sendTo(to, incarnation, wire.Membership, message)
}

func (h membershipHost) Entered(view *membership.View, self int) {
	h.m.told = answers{}
	h.m.enter(view, self)
}

func (h membershipHost) Lapsed(cause error) {
	h.m.locks.leaveView()
	h.m.followCoordinator()
	h.m.host.Lapsed(cause)
	h.m.engine.Lapse(h.m.now.Mono, cause)
}

func (h membershipHost) HandOverComplete() bool { return h.m.locks.complete() }
func (h membershipHost) NeedsNewView() bool     { return h.m.locks.needsNewView() }
func (h membershipHost) NeedsNewTerm() bool     { return h.m.locks.needsNewTerm() }
func (h membershipHost) DeputyInformed() bool   { return h.m.locks.deputyInformed() }
func (h membershipHost) HasLostHolds() bool     { return h.m.engine.HasLostHolds() }

func (h membershipHost) AppointDeputy(key string) {
	if term := h.m.locks.term; term != nil {
		term.AppointDeputy(incarnationOf(key))
		h.m.engine.Settle(h.m.now.Mono)
	}
}

func (h membershipHost) Silence(member int) time.Duration {
	silence := h.m.locks.silence(h.m.now.Mono, member)
	// A client sees only its own end of a cut, and a grant that it waits for may be stuck at the other.
	if view := h.m.locks.view; h.m.client != nil && view.Term != nil && view.Members[member].Key == view.Term.Coordinator {
		silence = max(silence, h.m.client.Silence(h.m.now.Mono))
	}
	return silence
}
