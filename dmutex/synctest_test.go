package dmutex_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
)

// Under the race detector, some runs of this test crash if a member that starts, or that reports its status, sets a
// timer that is already due. docs/testing.md has the reason.
func TestManyGroupsStartAndReportAtOnceInOneBubble(t *testing.T) {
	const starters, rounds, size = 8, 20, 4
	synctest.Test(t, func(t *testing.T) {
		var wg sync.WaitGroup
		for range starters {
			wg.Go(func() {
				for range rounds {
					nodes, err := dmutex.Local(size, dmutex.Config{Logger: zap.NewNop()})
					if !assert.NoError(t, err) {
						return
					}
					status, err := nodes[0].Status(t.Context())
					assert.NoError(t, err)
					assert.Len(t, status.Members, size)
					closeAll(nodes)
				}
			})
		}
		wg.Wait()
	})
}

// A bubble's clock stands still while a goroutine waits for a sync.Mutex or a sync.Once. So if these calls needed time
// to pass, a user's test that makes them under one would hang.
func TestStartingAndReportingTakeNoTimeInABubble(t *testing.T) {
	for _, size := range []int{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			nodes := local(t, size, dmutex.Config{Logger: zap.NewNop()})
			if size == 1 {
				assert.Zero(t, time.Since(began), "a member that is alone has nobody to wait for")
			}
			began = time.Now()
			for range 3 {
				_, err := nodes[0].Status(t.Context())
				require.NoError(t, err)
			}
			assert.Zero(t, time.Since(began))
		})
	}
}
