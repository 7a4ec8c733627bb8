//go:build unix

package chaos

import (
	"strings"
	"testing"

	"github.com/godmutex/go-dmutex/dmutex"
)

func TestSlotsAreRevokedInTheMiddleOfFaults(t *testing.T) {
	t.Parallel()
	EachAlgorithm(t, func(t *testing.T, algorithm dmutex.Algorithm) {
		const members = 4
		g := Start(t, Config{Members: members, Voters: 3, Network: Proxy(t, members), Algorithm: algorithm, Lease: lease, Revocations: true})
		g.Load(pause)
		g.AwaitHold("a slot to be revoked", func(h Hold) bool { return h.Lost && strings.HasPrefix(h.Names[0], semaphoreName) })
		g.Torment(tormentTime())

		healed := Now()
		for member := range members {
			g.AwaitHold("every member to get a slot", func(h Hold) bool {
				return h.Member == member && h.Asked > healed && strings.HasPrefix(h.Names[0], semaphoreName)
			})
		}
	})
}
