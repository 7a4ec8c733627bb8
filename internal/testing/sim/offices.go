package sim

import "github.com/godmutex/go-dmutex/internal/membership"

// term returns the term of the newest view that the process has read. It is zero if that view has none.
func (p *process) term() membership.Term {
	if view := p.member.View(); view != nil && view.Term != nil {
		return *view.Term
	}
	return membership.Term{}
}

// processWithKey returns the latest process at the address that a key has in the observer's view, or nil.
func (w *world) processWithKey(observer *process, key string) *process {
	if view := observer.member.View(); view != nil && view.Position(key) >= 0 {
		return w.byAddr[view.Members[view.Position(key)].Addr].process
	}
	return nil
}

// officers returns the coordinator and the deputy that the newest view names, as far as it names any.
func (w *world) officers() (officers []*process) {
	var newest *process
	for _, p := range w.servers() {
		if newest == nil || p.epoch > newest.epoch {
			newest = p
		}
	}
	if newest == nil {
		return nil
	}
	for _, key := range []string{newest.term().Coordinator, newest.term().Deputy} {
		if p := w.processWithKey(newest, key); p != nil {
			officers = append(officers, p)
		}
	}
	return officers
}
