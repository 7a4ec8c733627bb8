package main

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

type etcdDriver struct{ client *clientv3.Client }

func dialEtcd(addrs []string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: addrs, Logger: zap.NewNop()})
}

func openEtcd(spec Spec) (driver, error) {
	client, err := dialEtcd(spec.Servers)
	return etcdDriver{client}, err
}

func (d etcdDriver) session(context.Context) (session, error) {
	s, err := concurrency.NewSession(d.client, concurrency.WithTTL(int(lease.Seconds())))
	return func(name string) mutex { return etcdMutex{concurrency.NewMutex(s, "/locks/"+name)} }, err
}

type etcdMutex struct{ *concurrency.Mutex }

func (m etcdMutex) lock() error   { return m.Lock(context.Background()) }
func (m etcdMutex) unlock() error { return m.Unlock(context.Background()) }
