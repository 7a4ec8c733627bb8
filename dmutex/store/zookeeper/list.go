package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

// readWindow is how many reads one listing has in flight at once.
const readWindow = 32

var errChanged = errors.New("the set of records changed while it was read")

// tryList reads the records under parent. It returns errChanged if a record was created or deleted meanwhile.
func (s *Store) tryList(ctx context.Context, parent string) ([]store.Record, error) {
	session := s.conn.SessionID()

	// The server that answers this write has applied all that committed before it.
	_, err := s.conn.Set(parent, nil, anyVersion)
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}

	names, before, err := s.conn.Children(parent)
	var records []store.Record
	if err == nil {
		records, err = s.read(ctx, parent, names)
	}
	if errors.Is(err, zk.ErrNoNode) {
		return nil, errChanged
	} else if err != nil {
		return nil, err
	}

	// Pzxid is the last transaction that created or deleted a child. A new session may be on a server that lags.
	exists, after, err := s.conn.Exists(parent)
	if err == nil && (!exists || after.Pzxid != before.Pzxid || s.conn.SessionID() != session) {
		return nil, errChanged
	}
	return records, err
}

func (s *Store) read(ctx context.Context, parent string, names []string) ([]store.Record, error) {
	records := make([]store.Record, len(names))
	errs := make([]error, readWindow)
	var readers sync.WaitGroup
	for reader := range min(readWindow, len(names)) {
		readers.Go(func() {
			for i := reader; i < len(names) && errs[reader] == nil; i += readWindow {
				records[i], errs[reader] = s.readOne(ctx, parent, names[i])
			}
		})
	}
	readers.Wait()
	return records, cmp.Or(errs...)
}

func (s *Store) readOne(ctx context.Context, parent, name string) (store.Record, error) {
	if err := ctx.Err(); err != nil {
		return store.Record{}, err
	}
	data, stat, err := s.conn.Get(parent + "/" + name)
	if err != nil {
		return store.Record{}, err
	}
	return decode(name, data, stat)
}
