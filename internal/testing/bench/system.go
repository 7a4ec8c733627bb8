package main

import (
	"crypto/rand"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

// A system is one row of the tables.
type system struct {
	name  string // in flags and file names
	label string
	spec  Spec
	nodes int           // of its server that the clients use; the leader comes first
	jit   time.Duration // of load that its server needs to reach full speed
}

func (s system) isOurs() bool { return s.spec.Driver == kindDmutex }

func (s system) isRoundTrip() bool { return s.spec.Driver == kindFloor && s.name != relay.name }

func algorithmSystem(a dmutex.Algorithm) system {
	return system{name: a.String(), label: "dmutex " + a.String(), spec: Spec{Driver: kindDmutex, Algorithm: a}}
}

func storeSystem(server kind, title string) system {
	return system{
		name: "on-" + string(server), label: "dmutex on " + title, spec: Spec{Driver: kindDmutex, Server: server}, nodes: 1,
	}
}

func peerSpec(k kind) Spec { return Spec{Driver: k, Server: k} }

var (
	standard   = algorithmSystem(dmutex.Centralized)
	algorithms = []system{
		standard,
		algorithmSystem(dmutex.TokenRing), algorithmSystem(dmutex.RicartAgrawala), algorithmSystem(dmutex.Maekawa),
	}
	asClient = system{name: "via", label: "dmutex client through Via", spec: Spec{Driver: kindDmutex, Via: true}}
	overTLS  = system{name: "tls", label: "dmutex over TLS", spec: Spec{Driver: kindDmutex, Secret: []byte(rand.Text())}}
	stores   = []system{
		storeSystem(kindEtcd, "etcd"), storeSystem(kindZooKeeper, "ZooKeeper"), onPostgres,
	}
	onPostgres = storeSystem(kindPostgres, "PostgreSQL")
	peers      = []system{
		threeEtcds,
		{name: "zookeeper", label: "ZooKeeper ×3", spec: peerSpec(kindZooKeeper), nodes: 1, jit: 25 * time.Second},
		{name: "redis", label: "Redis ×1", spec: peerSpec(kindRedis), nodes: 1},
		{name: "redis3", label: "Redis ×3", spec: peerSpec(kindRedis), nodes: 3},
		onePostgres,
	}
	threeEtcds  = system{name: "etcd", label: "etcd ×3", spec: peerSpec(kindEtcd), nodes: 1}
	onePostgres = system{name: "postgres", label: "PostgreSQL", spec: peerSpec(kindPostgres), nodes: 1}

	// The floor runs beside the workload that it bounds: the round trip beside cold, and the relay beside contended.
	roundTrip = system{name: "round-trip", label: "TCP round trip", spec: Spec{Driver: kindFloor}}
	relay     = system{name: "relay", label: "TCP relay round three", spec: Spec{Driver: kindFloor}}

	// Waking an idle core can cost more than the message, and the kernel chooses whether to.
	acrossCores = system{name: "across", label: "TCP across two cores", spec: Spec{Driver: kindFloor, OwnCore: true}}

	floors = []system{roundTrip, acrossCores, relay}
)
