package servers

import (
	"context"
	"errors"
	"io"
	"os"
	"testing"
)

// EtcdFor starts etcd until the end of a test. Without etcd the test is skipped, or fails if CI=true.
func EtcdFor(t testing.TB, size int) *Cluster {
	t.Helper()
	return startFor(t, func(ctx context.Context) (*Cluster, error) { return StartEtcd(ctx, size) })
}

// ZooKeeperFor is like [EtcdFor].
func ZooKeeperFor(t testing.TB, size int) *Cluster {
	t.Helper()
	return startFor(t, func(ctx context.Context) (*Cluster, error) { return StartZooKeeper(ctx, size) })
}

// PostgresFor is like [EtcdFor].
func PostgresFor(t testing.TB) *Postgres {
	t.Helper()
	return startFor(t, StartPostgres)
}

// KubernetesFor is like [EtcdFor].
func KubernetesFor(t testing.TB) *Kubernetes {
	t.Helper()
	return startFor(t, StartKubernetes)
}

// StandbyFor starts a streaming standby of primary until the end of a test.
func StandbyFor(t testing.TB, primary *Postgres) *Postgres {
	t.Helper()
	return startFor(t, primary.startStandby)
}

// PgBouncerFor starts PgBouncer in transaction mode in front of server. Otherwise it is like [EtcdFor].
func PgBouncerFor(t testing.TB, server *Postgres) *Postgres {
	t.Helper()
	return startFor(t, server.startPgBouncer)
}

func startFor[T io.Closer](t testing.TB, start func(context.Context) (T, error)) T {
	t.Helper()
	server, err := start(t.Context())
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}
