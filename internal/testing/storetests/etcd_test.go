package storetests

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/etcd"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

func etcdClient(t *testing.T, cfg clientv3.Config) *clientv3.Client {
	t.Helper()
	cfg.Logger = zap.NewNop()
	client, err := clientv3.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func etcdStore(t *testing.T, client *clientv3.Client, cfg etcd.Config) store.Store {
	t.Helper()
	s, err := etcd.New(t.Context(), client, cfg)
	require.NoError(t, err)
	return s
}

func openEtcd(t *testing.T, addrs ...string) store.Store {
	t.Helper()
	return etcdStore(t, etcdClient(t, clientv3.Config{Endpoints: addrs}), etcd.Config{})
}

func TestEtcd(t *testing.T) {
	cluster := servers.EtcdFor(t, 1)
	addrs := cluster.Addrs()
	connect := func(t *testing.T) *clientv3.Client { return etcdClient(t, clientv3.Config{Endpoints: addrs}) }

	singleServer{
		cluster: cluster,
		open:    func(t *testing.T) store.Store { return openEtcd(t, addrs...) },
		deleteGroup: func(t *testing.T, group string) {
			_, err := connect(t).Delete(t.Context(), "/dmutex/"+group+"/", clientv3.WithPrefix())
			require.NoError(t, err)
		},
	}.run(t)

	t.Run("a prefix is the same with spaces or a slash, and New writes nothing", func(t *testing.T) {
		client := connect(t)
		l := newLease(t, etcdStore(t, client, etcd.Config{Prefix: "/app"}))
		l.store = etcdStore(t, client, etcd.Config{Prefix: " /app/ "})
		l.renew(t)
		keys, err := client.Get(t.Context(), "/app", clientv3.WithPrefix())
		require.NoError(t, err)
		require.Len(t, keys.Kvs, 1)
		assert.Equal(t, "/app/"+l.group+"/member", string(keys.Kvs[0].Key))
	})

	t.Run("does not wait out the client's back-off", func(t *testing.T) {
		slow := grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: time.Hour, Multiplier: 1, MaxDelay: time.Hour},
			MinConnectTimeout: patience,
		})
		client := etcdClient(t, clientv3.Config{Endpoints: addrs, DialOptions: []grpc.DialOption{slow}})
		l := newLease(t, etcdStore(t, client, etcd.Config{}))
		l.survive(t, func() {
			cluster.Kill(0)
			// Until the client backs off, a call may go out on the dead connection, and fail at once.
			backsOff := func() bool { return client.ActiveConnection().GetState() == connectivity.TransientFailure }
			require.Eventually(t, backsOff, patience, time.Millisecond)
			_, err := etcd.New(within(t, time.Second), client, etcd.Config{})
			assert.Regexp(t, "unreachable: .*connection (refused|reset)", err) // reset, if it redialled as the server died
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			require.NoError(t, cluster.Restart(t.Context()))
		})
	})
}

func TestEtcdNamesWhatItMayNotDo(t *testing.T) {
	addrs := servers.EtcdFor(t, 1).Addrs()
	ctx, admin := t.Context(), etcdClient(t, clientv3.Config{Endpoints: addrs})
	must := func(_ any, err error) { require.NoError(t, err) }
	for _, name := range []string{"root", "app"} {
		must(admin.UserAdd(ctx, name, "secret"))
		must(admin.RoleAdd(ctx, name))
		must(admin.UserGrantRole(ctx, name, name))
	}
	must(admin.RoleGrantPermission(ctx, "app", "/dmutex/", "/dmutex0", clientv3.PermissionType(clientv3.PermReadWrite)))
	must(admin.RoleGrantPermission(ctx, "app", "/read/", "/read0", clientv3.PermissionType(clientv3.PermRead)))
	must(admin.AuthEnable(ctx))

	_, err := etcd.New(ctx, admin, etcd.Config{})
	assert.ErrorIs(t, err, rpctypes.ErrUserEmpty)

	app := etcdClient(t, clientv3.Config{Endpoints: addrs, Username: "app", Password: "secret"})
	_, err = etcd.New(ctx, app, etcd.Config{Prefix: "/read"})
	assert.ErrorContains(t, err, `"/read/": etcdserver: permission denied`)

	l := newLease(t, etcdStore(t, app, etcd.Config{}))
	root := etcdClient(t, clientv3.Config{Endpoints: addrs, Username: "root", Password: "secret"})
	must(root.UserChangePassword(ctx, "app", "another"))
	assert.ErrorContains(t, joinError(t, l.store), "invalid user ID or password")
}

func TestEtcdCluster(t *testing.T) {
	cluster := servers.EtcdFor(t, 3)
	testCluster(t, cluster, openEtcd)
	t.Run("a client gets past a frozen leader", func(t *testing.T) {
		l := newLease(t, openEtcd(t, cluster.Addrs()...))
		leader, err := cluster.Leader(t.Context())
		require.NoError(t, err)
		l.survive(t, func() { cluster.Pause(leader) })
	})
}

func TestEtcdRefusesANilClient(t *testing.T) {
	_, err := etcd.New(t.Context(), nil, etcd.Config{})
	assert.ErrorContains(t, err, "clientv3.New")
}
