package main

import (
	"context"
	"errors"
	"log"

	"github.com/godmutex/go-dmutex/internal/testing/servers"
)

// A serverSet is the servers that a run has started.
type serverSet struct {
	clusters []*servers.Cluster
	addrs    map[kind][]string
}

var clusterStarters = map[kind]func(context.Context, int) (*servers.Cluster, error){
	kindEtcd: servers.StartEtcd, kindZooKeeper: servers.StartZooKeeper, kindRedis: servers.StartRedis,
}

// startServers starts those that the systems need.
func startServers(ctx context.Context, systems []system) (*serverSet, error) {
	set := &serverSet{addrs: map[kind][]string{}}
	for _, s := range systems {
		if k := s.spec.Server; k != "" && set.addrs[k] == nil {
			log.Printf("starting %s", k)
			if err := set.start(ctx, k); err != nil {
				return nil, errors.Join(err, set.close())
			}
		}
	}
	return set, nil
}

func (set *serverSet) start(ctx context.Context, k kind) error {
	if k == kindPostgres {
		server, err := servers.StartPostgres(ctx)
		if err == nil {
			set.clusters, set.addrs[k] = append(set.clusters, server.Cluster), []string{server.URL()}
		}
		return err
	}
	cluster, err := clusterStarters[k](ctx, 3)
	if err != nil {
		return err
	}
	set.clusters = append(set.clusters, cluster)
	leader, err := cluster.Leader(ctx)
	if err != nil {
		return err
	}
	addrs := cluster.Addrs()
	addrs[0], addrs[leader] = addrs[leader], addrs[0]
	if set.addrs[k] = addrs; k == kindZooKeeper {
		return createLockParents(addrs[:1])
	}
	return nil
}

// specOf completes a system's Spec with the addresses of its server.
func (set *serverSet) specOf(s system) Spec {
	s.spec.Servers = set.addrs[s.spec.Server][:s.nodes]
	return s.spec
}

func (set *serverSet) close() (err error) {
	for _, c := range set.clusters {
		err = errors.Join(err, c.Close())
	}
	return err
}
