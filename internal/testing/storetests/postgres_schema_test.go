package storetests

import (
	"bufio"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store/postgres"
	"github.com/godmutex/go-dmutex/internal/testing/release"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
	"github.com/godmutex/go-dmutex/transport"
)

// The default search path is "$user", public. Here alice and bob have schemas of their own, and carol has none.
func TestPostgresRolesWithSchemasOfTheirOwn(t *testing.T) {
	server := servers.PostgresFor(t)
	admin := openDB(t, "pgx", server.URL())
	for _, role := range []string{"alice", "bob", "carol"} {
		execute(t, admin, "CREATE ROLE "+role+" LOGIN PASSWORD 'secret'; GRANT CREATE ON SCHEMA public TO "+role)
	}
	execute(t, admin, "CREATE SCHEMA AUTHORIZATION alice; CREATE SCHEMA AUTHORIZATION bob")
	url := func(role string) string { return server.URLFor(role, "secret") }
	alice, bob, carol := openDB(t, "pgx", url("alice")), openDB(t, "postgres", url("bob")), openDB(t, "pgx", url("carol"))

	schemasOf := func(t *testing.T, table string) (schemas string) {
		const query = "SELECT string_agg(schemaname, ' ' ORDER BY schemaname) FROM pg_tables WHERE tablename = $1"
		require.NoError(t, admin.QueryRow(query, table).Scan(&schemas))
		return schemas
	}
	assertRefused := func(t *testing.T, db *sql.DB, table, otherSchema string) {
		t.Helper()
		_, err := postgres.New(t.Context(), db, postgres.Config{Table: table})
		assert.ErrorContains(t, err, "Config.Schema")
		assert.ErrorContains(t, err, fmt.Sprintf("%q", otherSchema))
	}

	t.Run("a second table is refused, and Config.Schema shares the first", func(t *testing.T) {
		l := newLease(t, postgresStore(t, alice, postgres.Config{Table: "first"}))
		assertRefused(t, bob, "first", "alice")
		assertRefused(t, carol, "first", "alice")
		assert.Equal(t, "alice", schemasOf(t, "first"))

		execute(t, alice, "GRANT USAGE ON SCHEMA alice TO bob; GRANT ALL ON first TO bob")
		l.store = postgresStore(t, bob, postgres.Config{Schema: "alice", Table: "first"})
		l.renew(t)
	})

	t.Run("a table in public is shared, even when a later one hides it", func(t *testing.T) {
		cfg := postgres.Config{Table: "common"}
		l := newLease(t, postgresStore(t, carol, cfg))
		execute(t, carol, "GRANT ALL ON common TO bob")
		l.store = postgresStore(t, bob, cfg)
		l.renew(t)

		execute(t, bob, "CREATE TABLE bob.common (LIKE public.common INCLUDING ALL)")
		l.renew(t)
		assertRefused(t, bob, "common", "public")
		assertRefused(t, carol, "common", "bob")
	})

	t.Run("roles that start at once create one table", func(t *testing.T) {
		for i := range 10 {
			cfg := postgres.Config{Table: fmt.Sprint("raced", i)}
			var starting sync.WaitGroup
			for _, db := range []*sql.DB{alice, bob} {
				starting.Go(func() {
					if s, err := postgres.New(t.Context(), db, cfg); err != nil {
						assert.ErrorContains(t, err, "Config.Schema")
					} else {
						assert.NoError(t, s.Close())
					}
				})
			}
			starting.Wait()
			assert.Contains(t, []string{"alice", "bob"}, schemasOf(t, cfg.Table))
		}
	})

	t.Run("tables that the program keeps apart on purpose are left alone", func(t *testing.T) {
		execute(t, admin, "CREATE SCHEMA tenant1; CREATE SCHEMA tenant2")
		cfg := postgres.Config{Table: "apart"}
		postgresStore(t, openDB(t, "pgx", server.URL()+"&search_path=tenant1"), cfg)
		postgresStore(t, admin, postgres.Config{Schema: "tenant2", Table: cfg.Table})
		postgresStore(t, admin, cfg)
		postgresStore(t, openDB(t, "pgx", url("alice")+"&search_path=alice"), cfg)
		assert.Equal(t, "alice public tenant1 tenant2", schemasOf(t, cfg.Table))
	})

	t.Run("a search path that is set on the role is no such purpose", func(t *testing.T) {
		for _, role := range []string{"dave", "erin"} {
			execute(t, admin, fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD 'secret';
				CREATE SCHEMA of_%[1]s AUTHORIZATION %[1]s; ALTER ROLE %[1]s SET search_path = of_%[1]s`, role))
		}
		postgresStore(t, openDB(t, "pgx", url("dave")), postgres.Config{Table: "by_role"})
		assertRefused(t, openDB(t, "pgx", url("erin")), "by_role", "of_dave")
	})

	t.Run("a released member's table is found and shared", func(t *testing.T) {
		module := filepath.Join(release.Checkout(t), "internal", "storetests") // which requires pgx
		require.NoError(t, os.CopyFS(filepath.Join(module, "holder"), os.DirFS("testdata/holder")))
		program, group := release.Build(t, module, "./holder"), rand.Text()

		stopFirst := startHolder(t, program, url("alice"), group)
		assertRefused(t, bob, "", "alice")
		tcp, err := transport.ListenTCP("127.0.0.1:0", transport.TCPConfig{})
		require.NoError(t, err)
		node, err := dmutex.Join(within(t, patience), dmutex.Config{
			Group: group, Transport: tcp, Store: postgresStore(t, alice, postgres.Config{}), Logger: zap.NewNop(),
		})
		require.NoError(t, err)
		defer node.Close()
		_, err = node.Acquire(within(t, 500*time.Millisecond), "account")
		require.ErrorIs(t, err, context.DeadlineExceeded)

		stopFirst()
		hold, err := node.Acquire(within(t, patience), "account")
		require.NoError(t, err)
		require.NoError(t, hold.Release())

		// This one joins a view that the current code wrote.
		stopSecond := startHolder(t, program, url("alice"), group)
		_, err = node.Acquire(within(t, 500*time.Millisecond), "account")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		stopSecond()
		assert.Equal(t, "alice", schemasOf(t, "dmutex_records"))
	})
}

// startHolder returns when the program of testdata/holder has its lock. stop checks that it never lost it.
func startHolder(t *testing.T, program string, args ...string) (stop func()) {
	holder := exec.CommandContext(within(t, 2*patience), program, args...)
	holder.Stderr = t.Output()
	input, err := holder.StdinPipe()
	require.NoError(t, err)
	output, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start())
	stop = sync.OnceFunc(func() {
		assert.NoError(t, input.Close())
		assert.NoError(t, holder.Wait())
	})
	t.Cleanup(stop)
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	return stop
}
