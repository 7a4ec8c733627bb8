//go:build linux

package stress

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

// This file has the calls by which a member takes names and gives them back.

// none stands for an argument or a result that a call does not need.
type none struct{}

// A nameSet is the names Prefix0, Prefix1 and so on, each padded to at least Bytes.
type nameSet struct {
	Prefix       string
	Count, Bytes int
}

func (s nameSet) name(i int) string {
	name := s.Prefix + strconv.Itoa(i)
	return name + strings.Repeat(".", max(0, s.Bytes-len(name)))
}

// inParallel calls do with each number below count, from enough goroutines to fill a link with a long delay.
func inParallel(count int, do func(i int) error) error {
	const goroutines = 512
	var next atomic.Int64
	var all errgroup.Group
	for range min(goroutines, count) {
		all.Go(func() error {
			for i := int(next.Add(1) - 1); i < count; i = int(next.Add(1) - 1) {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return all.Wait()
}

// held is what the last call of hold took in this process.
var held []*dmutex.Hold

// hold takes names and keeps them. Each hold has a context, as it would under Do, which a loss has to end.
var hold = chaos.NewCall(func(node *dmutex.Node, names nameSet) (none, error) {
	held = make([]*dmutex.Hold, names.Count)
	return none{}, inParallel(names.Count, func(i int) (err error) {
		if held[i], err = node.Acquire(context.Background(), names.name(i)); err != nil {
			return err
		}
		return context.Cause(held[i].Context())
	})
})

func releaseHeld() {
	for _, h := range held {
		_ = h.Release() // says only that the hold was lost, which the benchmarks learn from Stats
	}
	held = nil
}

var release = chaos.NewCall(func(*dmutex.Node, none) (none, error) {
	releaseHeld()
	return none{}, nil
})

func lockAndUnlock(node *dmutex.Node, name string, options ...dmutex.Option) error {
	h, err := node.Acquire(context.Background(), name, options...)
	if err != nil {
		return err
	}
	return h.Release()
}

func newName() string { return "free-" + rand.Text() }

// lockAmong waits for a view of so many members, and then locks and unlocks a new name.
var lockAmong = chaos.NewCall(func(node *dmutex.Node, members int) (none, error) {
	if err := awaitStats(node, func(s dmutex.Stats) bool { return s.Members == members }); err != nil {
		return none{}, err
	}
	return none{}, lockAndUnlock(node, newName())
})

func awaitStats(node *dmutex.Node, isReady func(dmutex.Stats) bool) error {
	const patience = 3 * time.Minute
	for began := time.Now(); !isReady(node.Stats()); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > patience {
			return fmt.Errorf("after %v the node's Stats are still %+v", patience, node.Stats())
		}
	}
	return nil
}

// settle returns when every running member has been granted a name in a view of just those members.
func settle(g *chaos.Group) { lockAmong.OnEach(g, g.Running(), len(g.Running())) }

func join(g *chaos.Group, member int) {
	g.Launch(member)
	settle(g)
}

func leave(g *chaos.Group, member int) {
	g.Close(member)
	settle(g)
}
