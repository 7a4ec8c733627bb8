package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/examples/internal/stagetest"
)

func TestMain(m *testing.M) { stagetest.Main(m, main) }

func TestEachTickRunsOnce(t *testing.T) {
	stagetest.Each(t, stagetest.Algorithms(), func(t *testing.T, algorithm string) {
		require.Contains(t, stagetest.Run(t, "-algorithm", algorithm), "Each of the 4 ticks ran")
	})
}

func TestOnlyALostLeaseExcusesARepeat(t *testing.T) {
	withLastTick := func(runs ...run) map[int][]run { return map[int][]run{1: {{}}, 2: {{}}, 3: {{}}, 4: runs} }

	_, err := verify(withLastTick())
	require.EqualError(t, err, "the job of tick 4 ran 0 times")
	_, err = verify(withLastTick(run{}, run{}))
	require.EqualError(t, err, "the job of tick 4 ran 2 times")
	repeats, err := verify(withLastTick(run{leaseLost: true}, run{}))
	require.NoError(t, err)
	require.Equal(t, 1, repeats)
}
