package main

import (
	"context"
	"hash/fnv"

	"github.com/jackc/pgx/v5"
)

type postgresDriver struct{ config *pgx.ConnConfig }

func openPostgres(spec Spec) (driver, error) {
	config, err := pgx.ParseConfig(spec.Servers[0])
	if err == nil && spec.Failover {
		config.RuntimeParams["idle_session_timeout"] = lease.String()
	}
	return postgresDriver{config}, err
}

func (d postgresDriver) session(ctx context.Context) (session, error) {
	conn, err := pgx.ConnectConfig(ctx, d.config)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Prepare(ctx, "lock", "SELECT pg_advisory_lock($1)"); err != nil {
		return nil, err
	}
	if _, err := conn.Prepare(ctx, "unlock", "SELECT pg_advisory_unlock($1)"); err != nil {
		return nil, err
	}
	return func(name string) mutex {
		key := fnv.New64a()
		key.Write([]byte(name))
		return postgresMutex{conn, int64(key.Sum64())}
	}, nil
}

type postgresMutex struct {
	conn *pgx.Conn
	key  int64
}

func (m postgresMutex) lock() error   { return m.exec("lock") }
func (m postgresMutex) unlock() error { return m.exec("unlock") }

func (m postgresMutex) exec(statement string) error {
	_, err := m.conn.Exec(context.Background(), statement, m.key)
	return err
}
