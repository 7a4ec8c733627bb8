package engine

import "github.com/godmutex/go-dmutex/internal/grant"

// A sourceHost is the engine as its source sees it. Its methods only take note, and the next Settle acts.
type sourceHost Engine

// Granted implements grant.Host.
func (h *sourceHost) Granted(name string) {
	if l := h.askedLock(name); l != nil {
		l.grant.granted = true
	}
}

// Wanted implements grant.Host.
func (h *sourceHost) Wanted(name string, wanted bool) {
	if l := h.askedLock(name); l != nil {
		l.grant.wanted = wanted
	}
}

// askedLock touches and returns the lock of a name, if this member has asked the present source for it.
func (h *sourceHost) askedLock(name string) *lock {
	l, ok := h.locks.Get(name)
	if !ok || !l.grant.asked || l.generation != h.generation {
		return nil
	}
	(*Engine)(h).touch(l)
	return l
}

// NextClaim implements grant.Host.
func (h *sourceHost) NextClaim() (grant.Claim, bool) { return (*Engine)(h).nextClaim() }

// AllClaimed implements grant.Host.
func (h *sourceHost) AllClaimed() bool {
	return !h.passes.lapsing() && h.passes.claiming.Done() && len(h.passes.toClaim) == 0
}

// Use implements grant.Host.
func (h *sourceHost) Use(name string) grant.Use {
	if l, ok := h.locks.Get(name); ok && !h.passes.lapsing() {
		return l.use()
	}
	return grant.Use{}
}

// Found implements grant.Host.
func (h *sourceHost) Found(id uint64, finding grant.Finding) {
	if r := h.tries.byProbe[id]; r != nil {
		h.tries.hear(r, finding)
	}
}

// Holders implements grant.Host.
func (h *sourceHost) Holders(name string) []grant.Holder { return (*Engine)(h).holders(name) }

// Revoke implements grant.Host.
func (h *sourceHost) Revoke(q grant.Question) grant.Outcome { return (*Engine)(h).revokeByToken(q) }

// Heard implements grant.Host.
func (h *sourceHost) Heard(id uint64, holders []grant.Holder, outcome grant.Outcome) {
	if q := h.inquiries.byWatch[id]; q != nil {
		(*Engine)(h).hear(q, holders, outcome)
	}
}

// Intern implements grant.Host.
func (h *sourceHost) Intern(name []byte) string {
	if l, ok := h.locks.GetBytes(name); ok {
		return l.name
	}
	return string(name)
}
