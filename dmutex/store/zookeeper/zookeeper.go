package zookeeper

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

// maxCalls bounds the calls in progress. The client cannot cancel one, so they outlive their callers in an outage.
const maxCalls = 64

// Config says where the records are. The zero value works.
type Config struct {
	// Prefix is the znode under which the groups are kept, "/dmutex" by default. It is created if it is missing.
	Prefix string

	// ACL is given to each znode that the store creates, and must allow every member to read, write, create and
	// delete. By default anyone may; after AddAuth, zk.AuthACL(zk.PermAll) keeps others out.
	ACL []zk.ACL
}

// A Store is a [store.Store] in ZooKeeper. Any number of nodes and groups may share one.
type Store struct {
	conn   *zk.Conn
	prefix string
	acl    []zk.ACL
	calls  chan struct{} // an item for each call in progress
}

var _ store.Store = (*Store)(nil)

// New returns a Store over conn, which stays the caller's to close. It checks that ZooKeeper answers, and that the
// session may create and delete znodes under the prefix.
func New(ctx context.Context, conn *zk.Conn, cfg Config) (*Store, error) {
	if conn == nil {
		return nil, errors.New("zookeeper: the connection is nil: pass the result of zk.Connect")
	}
	s := &Store{
		conn:   conn,
		prefix: path.Join("/", cmp.Or(strings.TrimSpace(cfg.Prefix), "dmutex")),
		acl:    slices.Clone(cfg.ACL),
		calls:  make(chan struct{}, maxCalls),
	}
	if s.prefix == "/" {
		return nil, errors.New(`zookeeper: Config.Prefix is the root: name a znode of its own, such as "/dmutex"`)
	}
	if len(s.acl) == 0 {
		s.acl = zk.WorldACL(zk.PermAll)
	}
	return call(ctx, s, "check access to", s.prefix, func() (*Store, error) {
		probe := s.prefix + "/%probe" // escape never returns this, so it is no group's name
		create, remove := s.createRequest(probe, nil), &zk.DeleteRequest{Path: probe, Version: anyVersion}
		return s, s.multiCreatingParent(s.prefix, create, remove)
	})
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, group string) ([]store.Record, error) {
	parent := s.prefix + "/" + escape(group)
	return call(ctx, s, "list", parent, func() ([]store.Record, error) {
		for ctx.Err() == nil {
			if records, err := s.tryList(ctx, parent); !errors.Is(err, errChanged) {
				return records, err
			}
		}
		return nil, ctx.Err()
	})
}

// Swap implements [store.Store].
func (s *Store) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	znode := s.prefix + "/" + escape(group) + "/" + escape(key)
	value = bytes.Clone(value) // the write may go on after Swap has returned
	return call(ctx, s, "write", znode, func() (int64, error) {
		if old == 0 && value != nil {
			return s.create(znode, value)
		}
		return s.replace(znode, version(old), value)
	})
}

// call runs f, which the client gives no way to cancel, and waits for it only until ctx ends.
func call[T any](ctx context.Context, s *Store, action, znode string, f func() (T, error)) (zero T, err error) {
	defer func() { err = s.explain(action, znode, err) }()
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	select {
	case s.calls <- struct{}{}:
	case <-ctx.Done():
		return zero, ctx.Err()
	}
	var result T
	done := make(chan error, 1)
	go func() {
		defer func() { <-s.calls }()
		var err error
		result, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return zero, err
		}
		return result, nil
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

func (s *Store) explain(action, znode string, err error) error {
	if err == nil || errors.Is(err, store.ErrConflict) {
		return err
	}
	hint := ""
	switch {
	case errors.Is(err, zk.ErrNoAuth):
		// Digest authentication accepts any password, and a wrong one makes the session somebody else.
		hint = ": the ACL denies permission, or the password given to AddAuth is wrong"
	case errors.Is(err, zk.ErrInvalidACL):
		hint = ": check Config.ACL, and call AddAuth before using zk.AuthACL"
	case errors.Is(err, zk.ErrBadArguments):
		hint = ": Config.Prefix has a character that ZooKeeper forbids"
	case s.conn.State() != zk.StateHasSession:
		hint = ": the server is unreachable"
	}
	return fmt.Errorf("zookeeper at %s: %s %q: %w%s", s.conn.Server(), action, znode, err, hint)
}
