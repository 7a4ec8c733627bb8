package zookeeper

import (
	"errors"
	"path"

	"github.com/go-zookeeper/zk"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

func (s *Store) create(znode string, value []byte) (int64, error) {
	v := firstVersion()
	err := s.multiUnder(path.Dir(znode), s.creation(znode, v.data(value)), s.creation(v.tagPath(znode), nil))
	if errors.Is(err, zk.ErrNodeExists) {
		return 0, store.ErrConflict
	}
	return int64(v), err
}

// replace rewrites a record, or deletes it if value is nil.
func (s *Store) replace(znode string, old version, value []byte) (next int64, err error) {
	if old.tag() <= 0 || old.ofZnode() == anyVersion {
		return 0, store.ErrConflict // no record has such a version
	}
	if value == nil {
		_, err = s.conn.Multi(
			&zk.DeleteRequest{Path: old.tagPath(znode), Version: anyVersion},
			&zk.DeleteRequest{Path: znode, Version: old.ofZnode()})
	} else {
		next = int64(old) + 1
		_, err = s.conn.Multi(
			&zk.CheckVersionRequest{Path: old.tagPath(znode), Version: anyVersion},
			&zk.SetDataRequest{Path: znode, Data: old.data(value), Version: old.ofZnode()})
	}
	switch {
	case errors.Is(err, zk.ErrNoNode):
		// A recursive deletion that stopped half-way leaves a record without its child, which nobody could write
		// again. Finish it. This fails on a whole record, as a znode with a child cannot be deleted.
		_ = s.conn.Delete(znode, anyVersion)
		return 0, store.ErrConflict
	case errors.Is(err, zk.ErrBadVersion):
		return 0, store.ErrConflict
	}
	return next, err
}

// multiUnder runs operations that need parent, which is missing at first and after an operator has deleted it.
func (s *Store) multiUnder(parent string, operations ...any) error {
	_, err := s.conn.Multi(operations...)
	if !errors.Is(err, zk.ErrNoNode) || parent == "/" {
		return err
	}
	err = s.multiUnder(path.Dir(parent), s.creation(parent, nil))
	if err != nil && !errors.Is(err, zk.ErrNodeExists) {
		return err
	}
	_, err = s.conn.Multi(operations...)
	return err
}

func (s *Store) creation(znode string, data []byte) *zk.CreateRequest {
	return &zk.CreateRequest{Path: znode, Data: data, Acl: s.acl, Flags: zk.FlagPersistent}
}
