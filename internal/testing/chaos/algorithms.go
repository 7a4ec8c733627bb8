//go:build unix

package chaos

import (
	"sync"
	"testing"

	"github.com/godmutex/go-dmutex/dmutex"
)

var algorithms = []dmutex.Algorithm{dmutex.Centralized, dmutex.TokenRing, dmutex.RicartAgrawala, dmutex.Maekawa}

// EachAlgorithm runs a subtest for each algorithm, all at once whatever -parallel says, as they mostly wait.
//
// Under the race detector they take turns. There an idle Raft leader with a lease of a second needs a tenth of a core,
// which is more than its share among dozens of busy processes, and a starved leader renews no lease.
func EachAlgorithm(t *testing.T, test func(*testing.T, dmutex.Algorithm)) {
	var subtests sync.WaitGroup
	for _, algorithm := range algorithms {
		subtests.Go(func() { t.Run(algorithm.String(), func(t *testing.T) { test(t, algorithm) }) })
		if raceDetector {
			subtests.Wait()
		}
	}
	subtests.Wait()
}
