//go:build unix

package storetests

import (
	"bytes"
	"context"
	"database/sql"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/etcd"
	"github.com/godmutex/go-dmutex/dmutex/store/postgres"
	"github.com/godmutex/go-dmutex/dmutex/store/zookeeper"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

// connectMember makes the client of a member's process, which lasts as long as that does.
func connectMember(description string) (func(context.Context) (store.Store, error), error) {
	switch system, address, _ := strings.Cut(description, " "); system {
	case "etcd":
		client, err := clientv3.New(clientv3.Config{Endpoints: strings.Split(address, ","), Logger: zap.NewNop()})
		return func(ctx context.Context) (store.Store, error) { return etcd.New(ctx, client, etcd.Config{}) }, err
	case "zookeeper":
		conn, _, err := connectAsDocumented(strings.Split(address, ","), 10*time.Second, nil)
		return func(ctx context.Context) (store.Store, error) { return zookeeper.New(ctx, conn, zookeeper.Config{}) }, err
	case "kubernetes":
		fields := strings.Split(address, "\n")
		config := restConfig(fields[0], fields[1], fields[2])
		return func(ctx context.Context) (store.Store, error) { return openKubernetes(ctx, config) }, nil
	default:
		db, err := sql.Open("pgx", address)
		return func(ctx context.Context) (store.Store, error) { return postgres.New(ctx, db, postgres.Config{}) }, err
	}
}

// In a member's process chaos.Main never returns. It is not called from TestMain, which must also build on systems that
// package chaos does not support.
func init() { chaos.Main(connectMember) }

// A deployment is a running store, for groups of real processes.
type deployment struct {
	*servers.Cluster
	description string // for connectMember
	deleteGroup func(t *testing.T, group string)
	calls       func(t *testing.T) int // how many the first server has received, by its own count

	poolGoroutines int // see chaos.Config
}

// eachStore runs a subtest on each store, with the given number of servers where it can have more than one.
func eachStore(t *testing.T, size int, test func(*testing.T, deployment)) {
	t.Run("etcd", func(t *testing.T) { test(t, deployEtcd(t, size)) })
	t.Run("zookeeper", func(t *testing.T) { test(t, deployZooKeeper(t, size)) })
	t.Run("postgres", func(t *testing.T) { test(t, deployPostgres(t)) })
	t.Run("kubernetes", func(t *testing.T) { test(t, startAPIServer(t).deployment()) })
}

func deployEtcd(t *testing.T, size int) deployment {
	cluster := servers.EtcdFor(t, size)
	addrs := cluster.Addrs()
	return deployment{
		Cluster: cluster, description: "etcd " + strings.Join(addrs, ","),
		deleteGroup: func(t *testing.T, group string) {
			client := etcdClient(t, clientv3.Config{Endpoints: addrs})
			_, err := client.Delete(t.Context(), "/dmutex/"+group+"/", clientv3.WithPrefix())
			require.NoError(t, err)
		},
		calls: func(t *testing.T) int {
			defer http.DefaultClient.CloseIdleConnections()
			response, err := http.Get("http://" + addrs[0] + "/metrics")
			require.NoError(t, err)
			defer response.Body.Close()
			return sumOf(t, `(?m)^grpc_server_started_total\{.*\} (\d+)$`, response.Body)
		},
	}
}

func deployZooKeeper(t *testing.T, size int) deployment {
	cluster := servers.ZooKeeperFor(t, size)
	addrs := cluster.Addrs()
	return deployment{
		Cluster: cluster, description: "zookeeper " + strings.Join(addrs, ","),
		deleteGroup: func(t *testing.T, group string) {
			deleteTree(t, zooKeeperConn(t, 10*time.Second, addrs...), "/dmutex/"+group)
		},
		calls: func(t *testing.T) int {
			conn, err := net.Dial("tcp", addrs[0])
			require.NoError(t, err)
			defer conn.Close()
			_, err = io.WriteString(conn, "srvr")
			require.NoError(t, err)
			return sumOf(t, `Received: (\d+)`, conn)
		},
	}
}

func deployPostgres(t *testing.T) deployment {
	server := servers.PostgresFor(t)
	return deployment{
		Cluster: server.Cluster, description: "postgres " + server.URL(),
		deleteGroup: func(t *testing.T, group string) {
			execute(t, openDB(t, "pgx", server.URL()), "DELETE FROM dmutex_records WHERE group_name = '"+group+"'")
		},
		// The statistics views lag by seconds, and the log does not. It covers the sessions that begin after the first call.
		calls: func(t *testing.T) int {
			db := openDB(t, "pgx", server.URL())
			execute(t, db, "ALTER DATABASE postgres SET log_statement = 'all'")
			log, err := os.ReadFile(server.DataDir(0) + ".log")
			require.NoError(t, err)
			return bytes.Count(log, []byte("LOG:  execute")) + bytes.Count(log, []byte("LOG:  statement"))
		},
	}
}

func (a apiServer) deployment() deployment {
	description := "kubernetes " + a.URL() + "\n" + a.CAFile() + "\n" + a.token
	return deployment{
		Cluster: a.Cluster, description: description, deleteGroup: a.deleteGroup, calls: a.calls,
		poolGoroutines: 2 * 25, // a reader and a writer for each of the idle connections that client-go keeps
	}
}
