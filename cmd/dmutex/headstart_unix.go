//go:build unix

package main

import (
	"sync"
	"time"
)

// headStartLife is how long a supervisor that was started early waits for the lock. After a longer wait its start hardly
// counts, and the working directory may have been replaced.
const headStartLife = 100 * time.Millisecond

// A headStart starts the supervisor while run joins, because starting it takes longer than joining and taking a free lock.
// The supervisor does nothing until it is sent the command.
type headStart struct {
	mu         sync.Mutex
	supervisor *supervisorProcess // nil once it is claimed or cancelled, or if it could not start
	inherited  []int              // run's other children
}

func takeHeadStart(env []string) *headStart {
	h := new(headStart)
	h.mu.Lock()
	go func() {
		defer h.mu.Unlock()
		h.inherited = inheritedChildren()
		h.supervisor, _ = startSupervisor(env) // claim tries again, and reports the error
	}()
	time.AfterFunc(headStartLife, h.cancel)
	return h
}

// claim returns the early supervisor or else a new one, and the children that run has besides.
func (h *headStart) claim(env []string) (s *supervisorProcess, inherited []int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s, h.supervisor = h.supervisor, nil; s != nil {
		return s, h.inherited, nil
	}
	inherited = inheritedChildren()
	s, err = startSupervisor(env)
	return s, inherited, err
}

// cancel ends the supervisor, unless it has been claimed.
func (h *headStart) cancel() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.supervisor; s != nil {
		h.supervisor = nil
		_ = s.process.Kill() // these fail only if it has ended already
		_, _ = s.process.Wait()
		_ = s.connection.Close()
	}
}
