//go:build unix

package storetests

import (
	"testing"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

// The leases are longer by default, so that a busy machine loses no hold.
func TestTheLeaseChangesOneMemberAtATime(t *testing.T) {
	eachStore(t, 1, func(t *testing.T, d deployment) {
		change := func(t *testing.T, algorithm dmutex.Algorithm) {
			group := chaos.Deploy(t, chaos.Config{Members: 3, Store: d.description, Algorithm: algorithm},
				chaos.Settings{Lease: testflag.Size(shortLease, time.Second)})
			group.LengthenAndShortenLease(testflag.Size(3*shortLease, 4*time.Second), testflag.Size(shortLease, time.Second/2))
		}
		if *testflag.Long {
			chaos.EachAlgorithm(t, change)
		} else {
			change(t, dmutex.Centralized)
		}
	})
}
