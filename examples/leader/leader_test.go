package main

import (
	"net/http/httptest"
	"regexp"
	"strings"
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
		require.Equal(t, 2, strings.Count(output, "is answered by "+names[1]))
		require.Equal(t, 1, strings.Count(output, "is answered by "+names[2]))
	})
}

func TestARouterForwardsOnlyOnce(t *testing.T) {
	a, b := new(router), new(router)
	for _, r := range []*router{a, b} {
		server := httptest.NewServer(r)
		defer server.Close()
		r.self = server.Listener.Addr().String()
	}
	_, err := get(a.self)
	require.ErrorContains(t, err, "503")

	a.leader.Store(&b.self)
	b.leader.Store(&a.self) // it has yet to hear that it leads
	_, err = get(a.self)
	require.ErrorContains(t, err, "503")
}

func TestHistoryAllowsADeposedLeaderOneStep(t *testing.T) {
	h := newHistory()
	require.NoError(t, h.add(1))
	require.NoError(t, h.add(2))
	require.NoError(t, h.add(1))
	require.NoError(t, h.add(2))
	require.ErrorContains(t, h.add(1), "two leaders")
}
