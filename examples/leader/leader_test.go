package main

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/examples/internal/stagetest"
)

func TestMain(m *testing.M) { stagetest.Main(m, main) }

func TestAnotherTakesOverFromAKilledLeader(t *testing.T) {
	stagetest.Each(t, stagetest.Algorithms(), func(t *testing.T, algorithm string) {
		output := stagetest.Run(t, "-algorithm", algorithm)
		names := regexp.MustCompile(`(?s)(worker-\d) is killed.* works .*(worker-\d) took over`).FindStringSubmatch(output)
		require.NotNil(t, names)
		require.NotEqual(t, names[1], names[2])
	})
}

func TestHistoryAllowsADeposedLeaderOneStep(t *testing.T) {
	h := newHistory()
	require.NoError(t, h.add(1))
	require.NoError(t, h.add(2))
	require.NoError(t, h.add(1))
	require.NoError(t, h.add(2))
	require.ErrorContains(t, h.add(1), "two leaders")
}
