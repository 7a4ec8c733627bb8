package storetests

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/transport"
)

func joinAlone(ctx context.Context, t *testing.T, s store.Store, group string) (*dmutex.Node, error) {
	t.Helper()
	listener, err := transport.NewNetwork().Listen("member")
	require.NoError(t, err)
	return dmutex.Join(ctx, dmutex.Config{
		Group: group, Transport: listener, Store: s, Lease: 2 * time.Second, Logger: zap.NewNop(),
	})
}

// joinError returns what Join says of a store that has stopped working since it was made.
func joinError(t *testing.T, s store.Store) error {
	t.Helper()
	_, err := joinAlone(within(t, 2*time.Second), t, s, rand.Text())
	require.Error(t, err)
	return err
}

func (s singleServer) testDeletionUnderAHolder(t *testing.T) {
	group := rand.Text()
	node, err := joinAlone(within(t, patience), t, s.open(t), group)
	require.NoError(t, err)
	defer node.Close()
	before, err := node.Acquire(within(t, patience), "account")
	require.NoError(t, err)

	s.deleteGroup(t, group)
	select {
	case <-before.Context().Done():
	case <-time.After(patience):
	}
	require.ErrorIs(t, before.Release(), dmutex.ErrLost)

	after, err := node.Acquire(within(t, patience), "account")
	require.NoError(t, err)
	require.Greater(t, after.Token(), before.Token())
	require.NoError(t, after.Release())
}
