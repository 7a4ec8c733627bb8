//go:build unix

package chaos

import (
	"sync"
	"testing"

	"github.com/godmutex/go-dmutex/dmutex"
)

var algorithms = []dmutex.Algorithm{dmutex.Centralized, dmutex.TokenRing, dmutex.RicartAgrawala, dmutex.Maekawa}

// EachAlgorithm runs a subtest for each algorithm, all at once.
func EachAlgorithm(t *testing.T, test func(*testing.T, dmutex.Algorithm)) {
	tests := map[string]func(*testing.T){}
	for _, algorithm := range algorithms {
		tests[algorithm.String()] = func(t *testing.T) { test(t, algorithm) }
	}
	atOnce(t, tests)
}

// ClientsUnder returns how many clients to give a group: two if the algorithm allows any.
func ClientsUnder(algorithm dmutex.Algorithm) int {
	if algorithm == dmutex.Centralized {
		return 2
	}
	return 0
}

// atOnce runs subtests together whatever -parallel says, as they mostly wait.
//
// Under the race detector they take turns. There an idle Raft leader with a lease of a second needs a tenth of a core,
// which is more than its share among dozens of busy processes, and a starved leader renews no lease.
func atOnce(t *testing.T, tests map[string]func(*testing.T)) {
	var subtests sync.WaitGroup
	for name, test := range tests {
		subtests.Go(func() { t.Run(name, test) })
		if raceDetector {
			subtests.Wait()
		}
	}
	subtests.Wait()
}
