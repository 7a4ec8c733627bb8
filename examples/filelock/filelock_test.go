package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/dmutextest"
	"github.com/godmutex/go-dmutex/examples/internal/stagetest"
)

func TestMain(m *testing.M) { stagetest.Main(m, main) }

func TestNoRecordIsTorn(t *testing.T) {
	stagetest.Each(t, stagetest.Algorithms(), func(t *testing.T, algorithm string) {
		require.Contains(t, stagetest.Run(t, "-algorithm", algorithm), "All 30 records are whole.\n")
	})
}

func TestVerifyFindsWhatIsWrong(t *testing.T) {
	a, b := record("writer-1", 1), record("writer-2", 1)
	require.ErrorContains(t, verify(a[0]+strings.Join(b, "")+strings.Join(a[1:], "")), "torn")
	require.ErrorContains(t, verify(strings.Repeat(strings.Join(a, ""), 2)), "repeated")
	require.ErrorContains(t, verify(strings.Join(a, "")), "has 1 records of writer-1")
}

func TestLostHolderWritesNothingAndItsSuccessorDropsItsPart(t *testing.T) {
	nodes, err := dmutex.Local(1, dmutex.Config{OnLost: func(string, error) {}})
	require.NoError(t, err)
	defer nodes[0].Close()
	path := filepath.Join(t.TempDir(), "journal.txt")
	whole, unfinished := strings.Join(record("writer-1", 1), ""), record("writer-1", 2)[0]
	require.NoError(t, os.WriteFile(path, []byte(whole+unfinished), 0o644))
	content := func() string {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(content)
	}

	mu, next := nodes[0].Mutex("journal"), record("writer-2", 1)
	mu.Lock()
	dmutextest.Expire(nodes[0])
	require.ErrorIs(t, writeRecord(mu.Hold(), path, next), dmutex.ErrLost)
	mu.Unlock()
	require.Equal(t, whole+unfinished, content())

	require.NoError(t, appendRecord(t.Context(), mu, path, next))
	require.Equal(t, whole+strings.Join(next, ""), content())
}
