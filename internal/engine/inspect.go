package engine

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// A Use is one request's part in one name, as an operator sees it.
type Use struct {
	Name    string
	Shared  bool
	Holding bool          // otherwise waiting
	Token   int64         // zero until the request has all its names
	Age     time.Duration // since the grant, or since the request if there is none yet
}

// Uses returns who at this member holds and awaits what. Lost holds are left out: they keep out no other member.
func (e *Engine) Uses(now time.Duration) []Use {
	var uses []Use
	add := func(seats *list[place], holding bool) {
		for p := range seats.all() {
			if r := p.request; r.state != Lost {
				uses = append(uses, Use{
					Name: p.lock.name, Shared: r.mode == algorithm.Shared, Holding: holding, Token: r.token, Age: now - r.since,
				})
			}
		}
	}
	for _, l := range e.locks {
		add(&l.holders, true)
		add(&l.waiters, false)
	}
	return uses
}

// Idle reports whether the engine and its algorithm remember nothing about any name.
func (e *Engine) Idle() bool {
	s := e.session
	return len(e.locks) == 0 && len(e.timers) == 0 && e.barred.empty() &&
		(s == nil || len(s.tries) == 0 && (s.algorithm == nil || s.algorithm.Idle()))
}
