package store_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/storetest"
)

func TestMemoryKeepsTheContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return store.NewMemory() })
}

func TestMemoryDoesNotRepeatAVersionAfterDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := store.NewMemory()
		before, err := s.Swap(t.Context(), "g", "view", 0, []byte("old"))
		require.NoError(t, err)
		_, err = s.Swap(t.Context(), "g", "view", before, nil)
		require.NoError(t, err)
		_, err = s.Swap(t.Context(), "g", "view", 0, []byte("new"))
		require.NoError(t, err)

		_, err = s.Swap(t.Context(), "g", "view", before, []byte("late"))
		require.ErrorIs(t, err, store.ErrConflict)
	})
}
