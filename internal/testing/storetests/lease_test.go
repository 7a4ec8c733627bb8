//go:build unix

package storetests

import (
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func TestTheLeaseChangesOneMemberAtATime(t *testing.T) {
	change := func(t *testing.T, d deployment, algorithm dmutex.Algorithm, first, long, short time.Duration) {
		cfg := chaos.Config{Members: 3, Store: d.description, Algorithm: algorithm}
		chaos.Deploy(t, cfg, chaos.Settings{Lease: first}).LengthenAndShortenLease(long, short)
	}
	if !*testflag.Long { // one store will do, with leases at which a busy machine loses no hold
		change(t, deployEtcd(t, 1), dmutex.Centralized, shortLease, 3*shortLease, shortLease)
		return
	}
	eachStore(t, 1, func(t *testing.T, d deployment) {
		chaos.EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) {
			change(t, d, algorithm, time.Second, 4*time.Second, time.Second/2)
		})
	})
}
