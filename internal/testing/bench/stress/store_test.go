//go:build linux

package stress

import (
	"context"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/etcd"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

// embedded is the Config.Store of a group that has no outside one.
const embedded = ""

func startEtcd(t testing.TB) (address string) { return servers.EtcdFor(t, 1).Addrs()[0] }

func eachStore(b *testing.B, run func(b *testing.B, store string)) {
	b.Run("embedded", func(b *testing.B) { run(b, embedded) })
	b.Run("etcd", func(b *testing.B) { run(b, startEtcd(b)) })
}

// outside is the store of a member's process.
var outside watchedStore

func connectEtcd(address string) (func(context.Context) (store.Store, error), error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{address}, Logger: zap.NewNop()})
	return func(ctx context.Context) (_ store.Store, err error) {
		outside.inner, err = etcd.New(ctx, client, etcd.Config{})
		return &outside, err
	}, err
}

// A watchedStore counts the records that are read, and can be cut off.
type watchedStore struct {
	inner       store.Store
	recordsRead atomic.Int64
	isCutOff    atomic.Bool
}

func (s *watchedStore) List(ctx context.Context, group string) ([]store.Record, error) {
	if s.isCutOff.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	records, err := s.inner.List(ctx, group)
	s.recordsRead.Add(int64(len(records)))
	return records, err
}

func (s *watchedStore) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	if s.isCutOff.Load() {
		<-ctx.Done()
		return 0, ctx.Err()
	}
	return s.inner.Swap(ctx, group, key, old, value)
}

var cutOffFromStore = chaos.NewCall(func(*dmutex.Node, none) (none, error) {
	outside.isCutOff.Store(true)
	return none{}, nil
})
