package storetests

import (
	"context"
	"database/sql"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/postgres"
	"github.com/godmutex/go-dmutex/dmutex/store/storetest"
	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

func eachDriver(t *testing.T, test func(t *testing.T, driver string)) {
	t.Run("pgx", func(t *testing.T) { test(t, "pgx") })
	t.Run("pq", func(t *testing.T) { test(t, "postgres") })
}

func urlThrough(p *proxy, server *servers.Postgres) string {
	return strings.Replace(server.URL(), server.Addrs()[0], p.addr, 1)
}

// awaitTrue waits until a query returns true.
func awaitTrue(t *testing.T, db *sql.DB, query string) {
	t.Helper()
	require.Eventually(t, func() (holds bool) {
		return db.QueryRow(query).Scan(&holds) == nil && holds
	}, patience, 5*time.Millisecond, query)
}

func TestPostgresBehindPgBouncer(t *testing.T) {
	bouncer := servers.PgBouncerFor(t, servers.PostgresFor(t))
	eachDriver(t, func(t *testing.T, driver string) {
		open := func(t *testing.T) store.Store {
			return postgresStore(t, openDB(t, driver, bouncer.URL()), postgres.Config{})
		}
		t.Run("keeps the contract", func(t *testing.T) { storetest.Run(t, open) })

		t.Run("no client runs the statement of another", func(t *testing.T) {
			var clients sync.WaitGroup
			defer clients.Wait()
			for range 8 {
				l := newLease(t, open(t))
				clients.Go(func() {
					for range 20 {
						_, deleteErr := l.store.Swap(t.Context(), l.group, "member", l.version, nil)
						records, listErr := l.store.List(t.Context(), l.group)
						l.version = 0
						if !assert.NoError(t, deleteErr) || !assert.NoError(t, listErr) || !assert.Empty(t, records) ||
							!assert.NoError(t, l.try(t.Context())) {
							return
						}
					}
				})
			}
		})
	})

	t.Run("the drivers' own settings for poolers work too", func(t *testing.T) {
		for setting, driver := range map[string]string{
			"default_query_exec_mode=simple_protocol": "pgx",
			"default_query_exec_mode=exec":            "pgx",
			"binary_parameters=yes":                   "postgres",
		} {
			t.Run(setting, func(t *testing.T) {
				l := newLease(t, postgresStore(t, openDB(t, driver, bouncer.URL()+"&"+setting), postgres.Config{}))
				l.renew(t)
				l.recoverUnchanged(t)
			})
		}
	})

	t.Run("no statement or setting is left in the server's sessions", func(t *testing.T) {
		db := openDB(t, "postgres", bouncer.URL())
		for range 6 { // twice round the pool
			var leftOver int
			require.NoError(t, db.QueryRow(`SELECT (SELECT count(*) FROM pg_prepared_statements)
				+ (SELECT count(*) FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout')`).Scan(&leftOver))
			assert.Zero(t, leftOver)
		}
	})
}

func TestPostgresWithASynchronousStandby(t *testing.T) {
	const commitWaits = "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	eachDriver(t, func(t *testing.T, driver string) {
		primary := servers.PostgresFor(t)
		standby := servers.StandbyFor(t, primary)
		admin := openDB(t, "pgx", primary.URL())
		execute(t, admin, "ALTER SYSTEM SET synchronous_standby_names = '*'")
		execute(t, admin, "SELECT pg_reload_conf()")
		awaitTrue(t, admin, "SELECT count(*) > 0 FROM pg_stat_replication WHERE sync_state = 'sync'")

		address := startProxy(t, primary.Addrs()[0])
		open := func(t *testing.T, synchronousCommit string) store.Store {
			url := urlThrough(address, primary) + "&synchronous_commit=" + synchronousCommit
			return postgresStore(t, openDB(t, driver, url), postgres.Config{})
		}
		acknowledged := newLease(t, open(t, "local"))
		givenUp, interrupted := newLease(t, open(t, "on")), newLease(t, open(t, "on"))
		weak := map[string]*lease{"off": newLease(t, open(t, "off")), "local": newLease(t, open(t, "local"))}
		acknowledged.renew(t)
		acknowledged.recoverUnchanged(t)
		var rows int
		require.NoError(t, admin.QueryRow("SELECT count(*) FROM dmutex_records").Scan(&rows))
		require.Equal(t, 5, rows, "a listing leaves no row")

		// isVisible asks as a released member does, with a plain read.
		isVisible := func(t *testing.T, l *lease) (changed bool) {
			const query = "SELECT version <> $2 FROM dmutex_records WHERE group_name = $1"
			require.NoError(t, admin.QueryRow(query, []byte(l.group), l.version).Scan(&changed))
			return changed
		}
		standby.Kill(0)

		t.Run("a write that another party interrupts is not listed", func(t *testing.T) {
			var writing sync.WaitGroup
			writing.Go(func() {
				_, _ = admin.Exec("UPDATE dmutex_records SET version = version + 1 WHERE group_name = $1", []byte(interrupted.group))
			})
			awaitTrue(t, admin, commitWaits)
			execute(t, admin, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
			writing.Wait()
			require.True(t, isVisible(t, interrupted))
			_, err := weak["local"].store.List(within(t, 300*time.Millisecond), interrupted.group)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		})

		t.Run("no write is acknowledged without the standby", func(t *testing.T) {
			for setting, l := range weak {
				assert.ErrorIs(t, l.try(within(t, 300*time.Millisecond)), context.DeadlineExceeded, setting)
			}
		})

		t.Run("a write whose caller gives up stays invisible", func(t *testing.T) {
			require.ErrorIs(t, givenUp.try(within(t, 300*time.Millisecond)), context.DeadlineExceeded)
			time.Sleep(time.Second) // long past the time at which a listing is cancelled
			assert.False(t, isVisible(t, givenUp))
		})

		t.Run("a failover keeps all that was acknowledged or listed", func(t *testing.T) {
			primary.Kill(0)
			require.NoError(t, standby.Restart(t.Context()))
			promoted := openDB(t, "pgx", standby.URL())
			execute(t, promoted, "SELECT pg_promote()")
			address.pointAt(standby.Addrs()[0])
			for _, l := range []*lease{acknowledged, givenUp, interrupted, weak["off"], weak["local"]} {
				l.recoverUnchanged(t)
				l.renew(t)
			}
		})
	})
}

// lib/pq ignores the context once its socket is connected, so nothing can end these attempts.
func TestPostgresRecoversFromHungConnectionAttempts(t *testing.T) {
	const slots = 16
	server := servers.PostgresFor(t)
	eachDriver(t, func(t *testing.T, driver string) {
		address := startProxy(t, server.Addrs()[0])
		l := newLease(t, postgresStore(t, openDB(t, driver, urlThrough(address, server)), postgres.Config{}))
		address.pointAt("")
		address.closeConnections()
		require.Eventually(t, func() bool {
			var calls sync.WaitGroup
			for range slots {
				calls.Go(func() { _, _ = l.store.List(within(t, 200*time.Millisecond), l.group) })
			}
			calls.Wait()
			return address.hungConnections() >= slots
		}, patience, time.Millisecond)

		address.pointAt(server.Addrs()[0])
		l.recover(t)
	})
}
