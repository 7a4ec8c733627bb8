package dmutex_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/transport"
)

// countUnderLock has 64 goroutines add to a counter that only the lock protects.
func countUnderLock(t *testing.T, nodes []*dmutex.Node) {
	const goroutines = 64
	rounds := testflag.Size(testflag.Brief(2, 8), 200)
	var counter int
	var last dmutex.Token
	var workers sync.WaitGroup
	for i := range goroutines {
		mu := nodes[i%len(nodes)].Mutex("counter")
		workers.Go(func() {
			for range rounds {
				mu.Lock()
				read, token := counter, mu.Hold().Token()
				assert.Greater(t, token, last)
				runtime.Gosched()
				counter, last = read+1, token
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	require.Equal(t, goroutines*rounds, counter)
}

func TestCounterIsExactWithRisingTokens(t *testing.T) {
	for _, n := range []int{1, 2, 3, 7, 16}[:testflag.Brief(4, 5)] {
		t.Run(fmt.Sprint(n, " members"), func(t *testing.T) {
			eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) { countUnderLock(t, local(t, n, cfg)) })
		})
		t.Run(fmt.Sprint(n, " voters, unreliable"), func(t *testing.T) {
			eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
				cfg.Voters = addresses(n)
				g := newGroup(t, cfg)
				g.wrap = func(inner transport.Transport) transport.Transport { return unreliable{inner} }
				countUnderLock(t, g.join(cfg.Voters...))
			})
		})
	}
}

func TestCounterIsExactOverTCP(t *testing.T) {
	for _, algorithm := range algorithms {
		t.Run(algorithm.String(), func(t *testing.T) {
			countUnderLock(t, overTCP(t, 3, dmutex.Config{Algorithm: algorithm}))
		})
	}
}

func TestGoroutinesOfOneMemberExcludeEachOther(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		node := local(t, 3, cfg)[0]
		shared := node.Mutex("x")
		for _, handle := range []func() *dmutex.Mutex{
			func() *dmutex.Mutex { return shared },
			func() *dmutex.Mutex { return node.Mutex("x") },
		} {
			var inside atomic.Int32
			var workers sync.WaitGroup
			for range 50 {
				workers.Go(func() {
					mu := handle()
					mu.Lock()
					defer mu.Unlock()
					assert.EqualValues(t, 1, inside.Add(1))
					time.Sleep(time.Millisecond)
					inside.Add(-1)
				})
			}
			workers.Wait()
		}
	})
}

func TestNamesAreIndependent(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, cfg dmutex.Config) {
		nodes := local(t, 3, cfg)
		for i, name := range []string{"a", "a/", "A", "a ", "\x00\xff", string(make([]byte, 1024))} {
			hold := acquire(t, nodes[i%3], name, dmutex.MaxWait(0))
			defer letGo(hold)
			_, err := nodes[(i+1)%3].Acquire(context.Background(), name, dmutex.MaxWait(0))
			require.ErrorIs(t, err, dmutex.ErrBusy)
		}
	})
}
