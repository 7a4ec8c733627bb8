package main

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver of the PostgreSQL store

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/dmutex/store/etcd"
	"github.com/godmutex/go-dmutex/dmutex/store/postgres"
	"github.com/godmutex/go-dmutex/dmutex/store/zookeeper"
	"github.com/godmutex/go-dmutex/transport"
)

// A member is the driver of dmutex.
type member struct {
	spec Spec
	tcp  *transport.TCP
	node *dmutex.Node

	packets, storeCalls, recordsRead atomic.Int64 // only under Spec.Scale
}

func openMember(spec Spec) (driver, error) {
	if spec.Via {
		tcp, err := transport.DialTCP(transport.TCPConfig{Secret: spec.Secret})
		return &member{spec: spec, tcp: tcp}, err
	}
	tcp, err := transport.ListenTCP(anyLoopbackPort, transport.TCPConfig{Secret: spec.Secret})
	return &member{spec: spec, tcp: tcp}, err
}

func (m *member) addr() string { return m.tcp.Addr() }

func (m *member) join(ctx context.Context, addrs []string) (err error) {
	cfg := dmutex.Config{Group: m.spec.Group, Transport: m.tcp, Algorithm: m.spec.Algorithm, Priority: m.spec.Process}
	switch {
	case m.spec.Via:
		cfg.Via = addrs
	case m.spec.Server == "":
		cfg.Voters = addrs
	default:
		if cfg.Store, err = openStore(ctx, m.spec); err != nil {
			return err
		}
	}
	if m.spec.Scale {
		cfg.NoCache, cfg.Transport, cfg.Store = true, countingTransport{m.tcp, m}, countingStore{cfg.Store, m}
	}
	m.node, err = dmutex.Join(ctx, cfg)
	return err
}

func openStore(ctx context.Context, spec Spec) (store.Store, error) {
	switch spec.Server {
	case kindEtcd:
		client, err := dialEtcd(spec.Servers)
		if err != nil {
			return nil, err
		}
		return etcd.New(ctx, client, etcd.Config{})
	case kindZooKeeper:
		conn, err := dialZooKeeper(spec.Servers)
		if err != nil {
			return nil, err
		}
		return zookeeper.New(ctx, conn, zookeeper.Config{})
	case kindPostgres:
		db, err := sql.Open("pgx", spec.Servers[0])
		if err != nil {
			return nil, err
		}
		return postgres.New(ctx, db, postgres.Config{})
	}
	return nil, fmt.Errorf("%s is no store", spec.Server)
}

func (m *member) session(context.Context) (session, error) {
	return func(name string) mutex { return memberMutex{m.node.Mutex(name)} }, nil
}

type memberMutex struct{ *dmutex.Mutex }

func (m memberMutex) lock() error {
	m.Lock()
	return nil
}

func (m memberMutex) unlock() error {
	m.Unlock()
	return nil
}

type countingTransport struct {
	*transport.TCP
	counts *member
}

func (t countingTransport) Send(to string, msg []byte) {
	t.counts.packets.Add(1)
	t.TCP.Send(to, msg)
}

type countingStore struct {
	inner  store.Store
	counts *member
}

func (s countingStore) List(ctx context.Context, group string) ([]store.Record, error) {
	s.counts.storeCalls.Add(1)
	records, err := s.inner.List(ctx, group)
	s.counts.recordsRead.Add(int64(len(records)))
	return records, err
}

func (s countingStore) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	s.counts.storeCalls.Add(1)
	return s.inner.Swap(ctx, group, key, old, value)
}
