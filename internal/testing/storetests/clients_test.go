//go:build unix

package storetests

import (
	"testing"

	"github.com/godmutex/go-dmutex/internal/testing/chaos"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

func TestClientsBehindABalancer(t *testing.T) {
	play := func(t *testing.T, d deployment) {
		chaos.ClientScenes(t, chaos.Config{Store: d.description, StoreAddrs: d.Addrs()})
	}
	if *testflag.Long {
		eachStore(t, 1, play)
	} else {
		play(t, deployPostgres(t))
	}
}
