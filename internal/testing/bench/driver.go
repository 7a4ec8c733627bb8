package main

import (
	"context"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

// lease is the default of dmutex, and the session timeout of every peer.
const lease = 5 * time.Second

// A kind is a kind of client, and for the peers the server that it needs.
type kind string

const (
	kindDmutex    kind = "dmutex"
	kindFloor     kind = "floor"
	kindEtcd      kind = "etcd"
	kindZooKeeper kind = "zookeeper"
	kindRedis     kind = "redis"
	kindPostgres  kind = "postgres"
)

// A Spec tells a client process what to be.
type Spec struct {
	Driver  kind
	Server  kind     // a peer's own, or the outside store of dmutex; empty for none
	Servers []string // where that is
	Group   string
	Process int // within the group, from zero

	Algorithm dmutex.Algorithm
	Secret    []byte
	Via       bool // the processes are clients of dmutex, with three servers of their own
	Scale     bool // dmutex runs without its cache, and counts its packets and store calls
	Failover  bool // PostgreSQL ends idle sessions
	OwnCore   bool // each process is pinned to the core of its number
}

// A driver is one process's client of a system.
type driver interface {
	// session returns the means for one goroutine to lock.
	session(ctx context.Context) (session, error)
}

// A meshed driver talks to the other processes of its group, and so must be told where they are.
type meshed interface {
	addr() string
	join(ctx context.Context, addrs []string) error
}

// A session returns a handle on a name.
type session func(name string) mutex

type mutex interface {
	lock() error
	unlock() error
}

var drivers = map[kind]func(Spec) (driver, error){
	kindDmutex:    openMember,
	kindFloor:     openFloor,
	kindEtcd:      openEtcd,
	kindZooKeeper: openZooKeeper,
	kindRedis:     openRedis,
	kindPostgres:  openPostgres,
}
