package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/examples/internal/stagetest"
)

func TestMain(m *testing.M) { stagetest.Main(m, main) }

func TestTheAPIGetsFourCallsAtOnce(t *testing.T) {
	stagetest.Each(t, stagetest.Algorithms(), func(t *testing.T, algorithm string) {
		require.Contains(t, stagetest.Run(t, "-algorithm", algorithm), "18 calls: 4 at once, and never more")
	})
}

func TestTheAPINoticesAFifthCallAndASharedKey(t *testing.T) {
	a := newAPI()
	for key := range limit + 1 {
		a.begin(fmt.Sprint(key))
	}
	require.ErrorContains(t, a.check(limit+1), "up to 5 at once")
	a.begin("0")
	require.ErrorContains(t, a.check(limit+2), "two calls at once have the key 0")
}
