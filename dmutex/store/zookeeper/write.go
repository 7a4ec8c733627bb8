package zookeeper

import (
	"errors"
	"path"

	"github.com/go-zookeeper/zk"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

func (s *Store) create(znode string, value []byte) (int64, error) {
	v := firstVersion()
	err := s.multiCreatingParent(path.Dir(znode), s.createRequest(znode, v.znodeData(value)), s.createRequest(v.tagPath(znode), nil))
	if errors.Is(err, zk.ErrNodeExists) {
		return 0, store.ErrConflict
	}
	return int64(v), err
}

// replace rewrites a record, or deletes it if value is nil.
func (s *Store) replace(znode string, old version, value []byte) (next int64, err error) {
	if old.tag() <= 0 || old.znodeVersion() == anyVersion {
		return 0, store.ErrConflict // no record has such a version
	}
	if value == nil {
		_, err = s.conn.Multi(
			&zk.DeleteRequest{Path: old.tagPath(znode), Version: anyVersion},
			&zk.DeleteRequest{Path: znode, Version: old.znodeVersion()})
	} else {
		next = int64(old) + 1
		_, err = s.conn.Multi(
			&zk.CheckVersionRequest{Path: old.tagPath(znode), Version: anyVersion},
			&zk.SetDataRequest{Path: znode, Data: old.znodeData(value), Version: old.znodeVersion()})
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

// multiCreatingParent runs operations in one transaction. If that fails because parent is missing, as it is at first
// and after an operator has deleted it, it creates parent and runs them again.
func (s *Store) multiCreatingParent(parent string, operations ...any) error {
	_, err := s.conn.Multi(operations...)
	if !errors.Is(err, zk.ErrNoNode) || parent == "/" {
		return err
	}
	err = s.multiCreatingParent(path.Dir(parent), s.createRequest(parent, nil))
	if err != nil && !errors.Is(err, zk.ErrNodeExists) {
		return err
	}
	_, err = s.conn.Multi(operations...)
	return err
}

// createRequest has no flags, which makes the znode persistent.
func (s *Store) createRequest(znode string, data []byte) *zk.CreateRequest {
	return &zk.CreateRequest{Path: znode, Data: data, Acl: s.acl}
}
