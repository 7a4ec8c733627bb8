package engine

import "github.com/godmutex/go-dmutex/internal/grant"

// revokeByToken revokes this member's hold of a name that has the token. One member never draws a token twice.
func (e *Engine) revokeByToken(q grant.Question) grant.Outcome {
	l, ok := e.locks.Get(q.Name)
	if !ok || !l.held() || e.passes.lapsing() {
		return grant.NotHeld
	}
	var found *Request
	for entry := range l.holders.All() {
		if e.budget.Spend(); entry.request.token == q.Revoke {
			found = entry.request
			break
		}
	}
	switch {
	case found == nil:
		return grant.NotHeld
	case found.state == Released:
		e.endMinHold(found)
	default:
		e.revoke(found, q.By)
	}
	if found.shared() {
		return grant.Ended
	}
	return grant.EndedAlone
}

// revoke tells a hold's owner, and only then frees its names. The owner may be stuck for good, so unlike a hold that was
// lost with the lease, it keeps out nobody.
func (e *Engine) revoke(r *Request, by string) {
	names := r.Names()
	if r.options == nil {
		r.options = new(optionState)
	}
	r.options.names, r.state = names, Revoked
	e.counters.Lost++
	e.counters.Revoked++
	e.unreleasedRevoked++
	e.host.Revoked(r, by)
	e.timers.stop(r)
	e.vacate(r, r.nameCount())
}
