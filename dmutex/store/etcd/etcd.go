package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

const (
	// newTimeout bounds New. The client waits for a connection as long as the context allows, which may be for ever.
	newTimeout = 10 * time.Second

	// diagnosisTimeout bounds the call that asks why there is no connection. That call normally fails at once, but it
	// goes to the server if a connection has just come up.
	diagnosisTimeout = 50 * time.Millisecond
)

// Config says where the records are. The zero value works.
type Config struct {
	// Prefix starts every key, and is followed by one slash. It is "/dmutex" by default.
	Prefix string
}

// A Store is a [store.Store] in etcd. Any number of nodes and groups may share one.
type Store struct {
	client *clientv3.Client
	prefix string // ends in a slash
}

var _ store.Store = (*Store)(nil)

// New returns a Store over client, which stays the caller's to close. It checks that etcd answers, within ctx and ten
// seconds at most, and that the client may read and write under the prefix.
func New(ctx context.Context, client *clientv3.Client, cfg Config) (*Store, error) {
	if client == nil {
		return nil, errors.New("etcd: the client is nil: pass the result of clientv3.New")
	}
	prefix := strings.TrimRight(cmp.Or(strings.TrimSpace(cfg.Prefix), "/dmutex"), "/") + "/"
	s := &Store{client: client, prefix: prefix}

	ctx, cancel := context.WithTimeout(ctx, newTimeout)
	defer cancel()
	// etcd checks the permissions of both branches, so one that is never taken tests them and changes nothing.
	_, err := client.Txn(ctx).Else(clientv3.OpGet(prefix, clientv3.WithPrefix()), clientv3.OpPut(prefix, "")).Commit()
	if err != nil {
		return nil, s.explain(ctx, "check access to", prefix, err)
	}
	return s, nil
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, group string) ([]store.Record, error) {
	prefix := s.groupPrefix(group)
	s.hastenReconnection()
	response, err := s.client.Get(clientv3.WithRequireLeader(ctx), prefix, clientv3.WithPrefix())
	if err != nil {
		return nil, s.explain(ctx, "list", prefix, err)
	}
	records := make([]store.Record, len(response.Kvs))
	for i, kv := range response.Kvs {
		records[i] = store.Record{Key: string(kv.Key[len(prefix):]), Version: kv.ModRevision, Value: kv.Value}
	}
	return records, nil
}

// Swap implements [store.Store].
func (s *Store) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	key = s.groupPrefix(group) + key
	write := clientv3.OpPut(key, string(value))
	if value == nil {
		write = clientv3.OpDelete(key)
	}
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", old) // an absent key has revision zero
	s.hastenReconnection()
	response, err := s.client.Txn(clientv3.WithRequireLeader(ctx)).If(unchanged).Then(write).Commit()
	switch {
	case err != nil:
		return 0, s.explain(ctx, "write", key, err)
	case !response.Succeeded:
		return 0, store.ErrConflict
	case value == nil:
		return 0, nil
	}
	return response.Header.Revision, nil
}

// groupPrefix escapes slashes, so that no group's prefix starts another's.
func (s *Store) groupPrefix(group string) string { return s.prefix + url.PathEscape(group) + "/" }

// brokenConnection returns the client's connection if every endpoint has failed, and otherwise nil.
func (s *Store) brokenConnection() *grpc.ClientConn {
	if conn := s.client.ActiveConnection(); conn != nil && conn.GetState() == connectivity.TransientFailure {
		return conn
	}
	return nil
}

// hastenReconnection makes a client without a connection dial now, as gRPC's back-off can grow longer than a lease.
func (s *Store) hastenReconnection() {
	if conn := s.brokenConnection(); conn != nil {
		conn.ResetConnectBackoff()
	}
}

// explain adds what the client leaves out. It reports a refused connection or a bad certificate only as the context's
// error, whereas a call that does not wait for a connection is told the reason.
func (s *Store) explain(ctx context.Context, action, key string, err error) error {
	err = fmt.Errorf("etcd at %s: %s %q: %w", strings.Join(s.client.Endpoints(), ","), action, key, err)
	conn := s.brokenConnection()
	if conn == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), diagnosisTimeout)
	defer cancel()
	maintenance := etcdserverpb.NewMaintenanceClient(conn)
	if _, reason := maintenance.Status(ctx, &etcdserverpb.StatusRequest{}, grpc.WaitForReady(false)); reason != nil {
		return fmt.Errorf("%w: the server is unreachable: %s", err, status.Convert(reason).Message())
	}
	return err
}
