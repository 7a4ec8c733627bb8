package storetests

import (
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/zookeeper"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

func zooKeeperConn(t *testing.T, session time.Duration, addrs ...string) *zk.Conn {
	t.Helper()
	conn, events, err := connectAsDocumented(addrs, session, nil)
	require.NoError(t, err)
	closeAtEnd(t, conn, events)
	return conn
}

func closeAtEnd(t *testing.T, conn *zk.Conn, events <-chan zk.Event) {
	t.Cleanup(func() {
		conn.Close()
		for running := true; running; {
			_, running = <-events // it is closed when the client's goroutines have ended
		}
	})
}

func zooKeeperStore(t *testing.T, conn *zk.Conn, cfg zookeeper.Config) store.Store {
	t.Helper()
	s, err := zookeeper.New(within(t, patience), conn, cfg)
	require.NoError(t, err)
	return s
}

func openZooKeeper(t *testing.T, addrs ...string) store.Store {
	t.Helper()
	return zooKeeperStore(t, zooKeeperConn(t, 10*time.Second, addrs...), zookeeper.Config{})
}

// deletions returns the operations that delete a tree, with that of its root last.
func deletions(t *testing.T, conn *zk.Conn, path string) (operations []any) {
	t.Helper()
	children, _, err := conn.Children(path)
	require.NoError(t, err)
	for _, child := range children {
		operations = append(operations, deletions(t, conn, path+"/"+child)...)
	}
	return append(operations, &zk.DeleteRequest{Path: path, Version: -1})
}

// deleteTree takes one transaction, so that no member writes half-way through it.
func deleteTree(t *testing.T, conn *zk.Conn, path string) {
	t.Helper()
	_, err := conn.Multi(deletions(t, conn, path)...)
	require.NoError(t, err)
}

func TestZooKeeper(t *testing.T) {
	cluster := servers.ZooKeeperFor(t, 1)
	addrs := cluster.Addrs()
	connect := func(t *testing.T) *zk.Conn { return zooKeeperConn(t, 10*time.Second, addrs...) }

	singleServer{
		cluster:     cluster,
		open:        func(t *testing.T) store.Store { return openZooKeeper(t, addrs...) },
		deleteGroup: func(t *testing.T, group string) { deleteTree(t, connect(t), "/dmutex/"+group) },
	}.run(t)

	t.Run("a prefix is the same with or without slashes, and comes back when deleted", func(t *testing.T) {
		conn := connect(t)
		l := newLease(t, zooKeeperStore(t, conn, zookeeper.Config{Prefix: "/apps/billing"}))
		l.store = zooKeeperStore(t, conn, zookeeper.Config{Prefix: " apps/billing/ "})
		l.renew(t)
		deleteTree(t, conn, "/apps")
		l.version = 0
		l.renew(t)
	})

	t.Run("a deletion that stopped half-way is finished", func(t *testing.T) {
		l := newLease(t, openZooKeeper(t, addrs...))
		conn := connect(t)
		_, err := conn.Multi(deletions(t, conn, "/dmutex/"+l.group+"/member")[0])
		require.NoError(t, err)
		require.ErrorIs(t, l.try(t.Context()), store.ErrConflict)
		l.version = 0
		l.renew(t)
	})

	t.Run("a foreign znode is named", func(t *testing.T) {
		l := newLease(t, openZooKeeper(t, addrs...))
		_, err := connect(t).Create("/dmutex/"+l.group+"/notes", nil, 0, zk.WorldACL(zk.PermAll))
		require.NoError(t, err)
		_, err = l.store.List(t.Context(), l.group)
		assert.ErrorContains(t, err, `"notes" is not a record`)
	})

	t.Run("a client follows a name to its new address", func(t *testing.T) { testZooKeeperThatMoves(t, addrs[0]) })

	t.Run("records outlive the session", func(t *testing.T) {
		conn := connect(t)
		l := newLease(t, zooKeeperStore(t, conn, zookeeper.Config{}))
		conn.Close()
		l.store = openZooKeeper(t, addrs...)
		l.renew(t)
	})

	t.Run("names a wrong password and a missing permission", func(t *testing.T) {
		login := func(password string) *zk.Conn {
			conn := connect(t)
			require.NoError(t, conn.AddAuth("digest", []byte("app:"+password)))
			return conn
		}
		private := zookeeper.Config{Prefix: "/private", ACL: zk.AuthACL(zk.PermAll)}
		owner := login("secret")
		l := newLease(t, zooKeeperStore(t, owner, private))

		_, err := zookeeper.New(t.Context(), login("wrong"), private)
		assert.ErrorIs(t, err, zk.ErrNoAuth)
		assert.ErrorContains(t, err, "password")

		readOnly := zookeeper.Config{Prefix: "/read-only", ACL: zk.WorldACL(zk.PermRead)}
		_, err = zookeeper.New(t.Context(), connect(t), readOnly)
		assert.ErrorContains(t, err, "denies permission")

		_, err = owner.SetACL("/private", readOnly.ACL, -1)
		require.NoError(t, err)
		assert.ErrorContains(t, joinError(t, l.store), "denies permission")
	})

	t.Run("names what is wrong with a Config", func(t *testing.T) {
		for want, cfg := range map[string]zookeeper.Config{
			"Config.Prefix is the root":     {Prefix: "/"},
			"Config.Prefix has a character": {Prefix: "/a\x00"},
			"call AddAuth":                  {ACL: zk.AuthACL(zk.PermAll)},
		} {
			_, err := zookeeper.New(t.Context(), connect(t), cfg)
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestZooKeeperCluster(t *testing.T) {
	cluster := servers.ZooKeeperFor(t, 3)
	testCluster(t, cluster, openZooKeeper)
	t.Run("clients get past a frozen leader", func(t *testing.T) { testFrozenZooKeeperLeader(t, cluster) })
}

func TestZooKeeperRefusesANilConnection(t *testing.T) {
	_, err := zookeeper.New(t.Context(), nil, zookeeper.Config{})
	assert.ErrorContains(t, err, "zk.Connect")
}
