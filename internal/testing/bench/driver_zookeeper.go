package main

import (
	"context"
	"io"
	"log"
	"slices"

	"github.com/go-zookeeper/zk"
)

var openACL = zk.WorldACL(zk.PermAll)

type zooKeeperDriver struct{ conn *zk.Conn }

func dialZooKeeper(addrs []string) (*zk.Conn, error) {
	conn, _, err := zk.Connect(addrs, lease, zk.WithLogger(log.New(io.Discard, "", 0)))
	return conn, err
}

// createLockParents does what the first Lock of each name would, so that the workloads meet the steady state.
func createLockParents(addrs []string) error {
	conn, err := dialZooKeeper(addrs)
	if err != nil {
		return err
	}
	defer conn.Close()
	for batch := range slices.Chunk(lockNames(), 1000) {
		var creates []any
		for _, name := range batch {
			creates = append(creates, &zk.CreateRequest{Path: "/" + name, Acl: openACL})
		}
		if _, err := conn.Multi(creates...); err != nil {
			return err
		}
	}
	return nil
}

func openZooKeeper(spec Spec) (driver, error) {
	conn, err := dialZooKeeper(spec.Servers)
	return zooKeeperDriver{conn}, err
}

func (d zooKeeperDriver) session(context.Context) (session, error) {
	return func(name string) mutex { return zooKeeperMutex{zk.NewLock(d.conn, "/"+name, openACL)} }, nil
}

type zooKeeperMutex struct{ recipe *zk.Lock }

func (m zooKeeperMutex) lock() error   { return m.recipe.Lock() }
func (m zooKeeperMutex) unlock() error { return m.recipe.Unlock() }
