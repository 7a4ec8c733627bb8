//go:build unix && !released

package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/names"
)

func init() {
	loadWithRevocations = func(m *member, pause time.Duration) {
		go func() {
			for m.takeSlot(pause) {
				time.Sleep(rand.N(2 * pause))
			}
		}()
		go m.revokeSlot(rand.N(semaphoreSize), pause)
	}
}

// takeSlot works with a slot for up to twice the given time, and reports false once the node is closed.
func (m *member) takeSlot(d time.Duration) bool {
	options := [][]dmutex.Option{nil, {dmutex.MaxWait(0)}, {dmutex.MaxHold(1 + rand.N(d))}}[rand.N(3)]
	asked := Now()
	hold, err := m.node.Semaphore(semaphoreName, semaphoreSize).Acquire(context.Background(), options...)
	switch {
	case err == nil:
		task := Task{Names: []string{names.Slot(semaphoreName, hold.Slot())}, For: rand.N(2 * d), Add: 1}
		m.work(task, hold, Grant{Names: task.Names, Token: hold.Token(), Asked: asked, Granted: Now()})
	case errors.Is(err, dmutex.ErrClosed):
		return false
	case !errors.Is(err, dmutex.ErrBusy) && !errors.Is(err, dmutex.ErrNoQuorum):
		must(err)
	}
	return true
}

// revokeSlot watches a slot until the node is closed, and revokes some of its holders, often too late. It ends the member
// if the watch goes back to an earlier holder, or a hold outlasts its revocation.
func (m *member) revokeSlot(slot int, pause time.Duration) {
	ctx, name := context.Background(), names.Slot(semaphoreName, slot)
	var newest dmutex.Token
	for holders := range m.node.Watch(ctx, name) {
		if len(holders) == 0 {
			continue
		}
		if len(holders) > 1 || holders[0].Token < newest {
			must(errors.New("a watch shows two holders of a slot, or an earlier one after a later"))
		}
		newest = holders[0].Token
		time.Sleep(rand.N(2 * pause))
		if m.node.Revoke(ctx, name, newest) != nil {
			continue
		}
		if after, _ := m.node.Holders(ctx, name); len(after) > 0 && after[0].Token == newest {
			must(errors.New("a hold is still valid after Revoke has returned nil"))
		}
	}
}
