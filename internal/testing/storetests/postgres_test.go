package storetests

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/postgres"
	"github.com/godmutex/go-dmutex/dmutex/store/storetest"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

func openDB(t *testing.T, driver, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func postgresStore(t *testing.T, db *sql.DB, cfg postgres.Config) *postgres.Store {
	t.Helper()
	s, err := postgres.New(within(t, patience), db, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func execute(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

func TestPostgres(t *testing.T) {
	server := servers.PostgresFor(t)
	eachDriver(t, func(t *testing.T, driver string) {
		singleServer{
			cluster: server.Cluster,
			open: func(t *testing.T) store.Store {
				return postgresStore(t, openDB(t, driver, server.URL()), postgres.Config{})
			},
			deleteGroup: func(t *testing.T, group string) {
				execute(t, openDB(t, driver, server.URL()), "DELETE FROM dmutex_records WHERE group_name = '"+group+"'")
			},
		}.run(t)
	})

	t.Run("keeps the contract where transactions are serializable", func(t *testing.T) {
		db := openDB(t, "pgx", server.URL()+"&default_transaction_isolation=serializable")
		storetest.Run(t, func(t *testing.T) store.Store { return postgresStore(t, db, postgres.Config{}) })
	})

	t.Run("a write survives a crash where synchronous_commit is off", func(t *testing.T) {
		db := openDB(t, "pgx", server.URL()+"&synchronous_commit=off")
		l := newLease(t, postgresStore(t, db, postgres.Config{}))
		l.survive(t, func() {
			server.Kill(0)
			require.NoError(t, server.Restart(t.Context()))
		})
	})

	t.Run("refuses a standby", func(t *testing.T) {
		server.Kill(0)
		require.NoError(t, os.WriteFile(filepath.Join(server.DataDir(0), "standby.signal"), nil, 0o644))
		require.NoError(t, server.Restart(t.Context()))
		_, err := postgres.New(t.Context(), openDB(t, "pgx", server.URL()), postgres.Config{})
		assert.ErrorContains(t, err, "connect to the primary")
	})
}

func TestPostgresSharesAPool(t *testing.T) {
	server := servers.PostgresFor(t)

	t.Run("an exhausted pool starves no renewal, even after a cancelled call", func(t *testing.T) {
		db := openDB(t, "pgx", server.URL())
		db.SetMaxOpenConns(2)
		l := newLease(t, postgresStore(t, db, postgres.Config{}))
		hogging, stop := context.WithCancel(t.Context())
		var hogs sync.WaitGroup
		defer hogs.Wait()
		defer stop()
		for range 20 {
			hogs.Go(func() {
				if conn, err := db.Conn(hogging); err == nil {
					<-hogging.Done()
					_ = conn.Close()
				}
			})
		}
		require.Eventually(t, func() bool { return db.Stats().WaitCount >= 19 }, patience, time.Millisecond)
		for i := range 20 {
			_, _ = l.store.List(within(t, time.Duration(i)*20*time.Microsecond), l.group) // may or may not be in time
			l.renew(t)
		}
	})

	t.Run("a call is not stuck behind one that hangs", func(t *testing.T) {
		db := openDB(t, "pgx", server.URL())
		s := postgresStore(t, db, postgres.Config{})
		stuck, other := newLease(t, s), newLease(t, s)
		tx, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.Exec("SELECT FROM dmutex_records WHERE group_name = $1 FOR UPDATE", []byte(stuck.group))
		require.NoError(t, err)
		result := make(chan error, 1)
		go func() { result <- stuck.try(t.Context()) }()
		require.Eventually(t, func() (waiting bool) {
			return db.QueryRow("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted").Scan(&waiting) == nil && waiting
		}, patience, time.Millisecond)

		other.renew(t)
		require.NoError(t, tx.Rollback())
		require.NoError(t, <-result)
	})

	t.Run("a write that waits for a row does not stay behind when its caller gives up", func(t *testing.T) {
		db := openDB(t, "pgx", server.URL())
		l := newLease(t, postgresStore(t, db, postgres.Config{}))
		tx, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.Exec("SELECT FROM dmutex_records WHERE group_name = $1 FOR UPDATE", []byte(l.group))
		require.NoError(t, err)
		require.ErrorIs(t, l.try(within(t, 200*time.Millisecond)), context.DeadlineExceeded)
		// Half of the 30 s after which the store would cancel the write.
		require.Eventually(t, func() bool { return db.Stats().InUse == 1 }, 15*time.Second, time.Millisecond)
		require.NoError(t, tx.Rollback())
		l.recoverUnchanged(t)
	})

	t.Run("one connection is kept until Close", func(t *testing.T) {
		db := openDB(t, "pgx", server.URL())
		s := postgresStore(t, db, postgres.Config{})
		l := newLease(t, s)
		assert.Equal(t, 1, db.Stats().InUse)
		require.NoError(t, s.Close())
		assert.Zero(t, db.Stats().InUse)
		assert.ErrorContains(t, l.try(t.Context()), "closed")
	})
}

func TestPostgresSetsUp(t *testing.T) {
	server := servers.PostgresFor(t)
	admin := openDB(t, "pgx", server.URL())

	t.Run("many processes create the table at once", func(t *testing.T) {
		var starting sync.WaitGroup
		for range 16 {
			starting.Go(func() {
				if s, err := postgres.New(t.Context(), admin, postgres.Config{}); assert.NoError(t, err) {
					assert.NoError(t, s.Close())
				}
			})
		}
		starting.Wait()
	})

	t.Run("names stay data", func(t *testing.T) {
		execute(t, admin, `CREATE SCHEMA "My Schema"`)
		const table = `x"; DROP TABLE dmutex_records; -- $1`
		newLease(t, postgresStore(t, admin, postgres.Config{Schema: " My Schema ", Table: table}))
		var found string
		require.NoError(t, admin.QueryRow("SELECT tablename FROM pg_tables WHERE schemaname = 'My Schema'").Scan(&found))
		assert.Equal(t, table, found)
	})

	t.Run("names what is wrong with a Config", func(t *testing.T) {
		for want, cfg := range map[string]postgres.Config{
			"Config.Table":                   {Table: strings.Repeat("t", 64)},
			"Config.Schema":                  {Schema: "a\x00"},
			`schema "absent" does not exist`: {Schema: "absent"},
		} {
			_, err := postgres.New(t.Context(), admin, cfg)
			assert.ErrorContains(t, err, want)
		}
	})

	t.Run("names a wrong password and each missing permission", func(t *testing.T) {
		execute(t, admin, "CREATE ROLE app LOGIN PASSWORD 'secret'")
		_, err := postgres.New(t.Context(), openDB(t, "pgx", server.URLFor("app", "wrong")), postgres.Config{})
		assert.ErrorContains(t, err, "password authentication failed")

		app, cfg := openDB(t, "pgx", server.URLFor("app", "secret")), postgres.Config{Table: "granted"}
		_, err = postgres.New(t.Context(), app, cfg)
		assert.ErrorContains(t, err, "permission denied for schema public")

		postgresStore(t, admin, cfg)
		for _, permission := range []string{"SELECT", "INSERT", "UPDATE", "DELETE"} {
			execute(t, admin, "GRANT ALL ON granted TO app; REVOKE "+permission+" ON granted FROM app")
			_, err = postgres.New(t.Context(), app, cfg)
			assert.ErrorContains(t, err, "permission denied for table granted", permission)
		}
		execute(t, admin, "REVOKE ALL ON granted FROM app; GRANT SELECT, INSERT, UPDATE, DELETE ON granted TO app")
		l := newLease(t, postgresStore(t, app, cfg))

		execute(t, admin, "REVOKE INSERT ON granted FROM app")
		assert.ErrorContains(t, joinError(t, l.store), "permission denied for table granted")
	})
}

func TestPostgresRefusesANilDatabase(t *testing.T) {
	_, err := postgres.New(t.Context(), nil, postgres.Config{})
	assert.ErrorContains(t, err, "sql.Open")
}
