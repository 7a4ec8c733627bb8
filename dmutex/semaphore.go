package dmutex

import (
	"context"
	"fmt"

	"github.com/godmutex/go-dmutex/internal/names"
)

// A Semaphore is a handle on a name that a fixed number of callers in the whole group may hold at once. Each hold has
// a slot of its own, and tokens rise for each slot. It is safe for concurrent use.
//
// Each slot is a lock, which Status, Holders, Watch, Revoke and Config.OnLost know as "name[slot 0]", "name[slot 1]" and
// so on. The lock that is called just "name" has nothing to do with it.
type Semaphore struct {
	node *Node
	name string
	size int
}

// Semaphore returns a handle on a semaphore with size slots, from 1 to 1,024. It sends nothing and needs no closing,
// and a bad name or size is an error of Acquire.
//
// Members that give different sizes share the lower slots, so a size can be changed in a rolling deploy.
func (n *Node) Semaphore(name string, size int) *Semaphore {
	return &Semaphore{node: n, name: name, size: size}
}

// Acquire takes the first slot that comes free, as Node.Acquire takes a lock. No waiter starves. Under MaxWait, ErrBusy
// means that each slot was found in use. Shared and Also are errors.
func (s *Semaphore) Acquire(ctx context.Context, opts ...Option) (*Hold, error) {
	options, err := applyOptions(s.name, opts)
	switch {
	case err != nil:
		return nil, err
	case len(s.name) > names.MaxSemaphoreBytes:
		return nil, fmt.Errorf("%w: the semaphore's name %.20q… has %d bytes; use at most %d, or a hash of it",
			ErrInvalidName, s.name, len(s.name), names.MaxSemaphoreBytes)
	case s.size < 1 || s.size > names.MaxSlots:
		return nil, fmt.Errorf("dmutex: the semaphore %q has a size of %d: use between 1 and %d", s.name, s.size, names.MaxSlots)
	case options.Shared:
		return nil, fmt.Errorf("dmutex: the semaphore %q was asked for with Shared: a slot has one holder, so leave it out", s.name)
	case len(options.Also) > 0:
		return nil, fmt.Errorf("dmutex: the semaphore %q was asked for with Also: take those locks in a call of their own", s.name)
	}
	options.Slots = s.size
	return s.node.acquire(ctx, s.name, options)
}

// Do runs fn with a slot, as Node.Do runs it under a lock. The hold gives fn its slot and token.
func (s *Semaphore) Do(ctx context.Context, fn func(context.Context, *Hold) error, opts ...Option) error {
	if fn == nil {
		return errNilFunc
	}
	hold, err := s.Acquire(ctx, opts...)
	if err != nil {
		return err
	}
	return withLoss(hold.run(ctx, func(ctx context.Context, _ Token) error { return fn(ctx, hold) }))
}
