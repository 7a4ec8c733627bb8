package store

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
)

// NewMemory returns an empty Store for members that share one process. It starts no goroutine and reads no clock, so
// it works under testing/synctest.
func NewMemory() Store {
	return &memory{groups: make(map[string]map[string]Record)}
}

type memory struct {
	mu      sync.Mutex
	groups  map[string]map[string]Record // no group is empty, and a Value never changes in place
	version int64                        // of the latest write to any key
}

func (m *memory) List(ctx context.Context, group string) ([]Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m.mu.Lock()
	records := make([]Record, 0, len(m.groups[group]))
	for _, record := range m.groups[group] {
		record.Value = bytes.Clone(record.Value)
		records = append(records, record)
	}
	m.mu.Unlock()
	slices.SortFunc(records, func(a, b Record) int { return strings.Compare(a.Key, b.Key) })
	return records, nil
}

func (m *memory) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	records := m.groups[group]
	if records[key].Version != old {
		return 0, ErrConflict
	}
	if value == nil {
		delete(records, key)
		if len(records) == 0 {
			delete(m.groups, group)
		}
		return 0, nil
	}
	if records == nil {
		records = make(map[string]Record)
		m.groups[group] = records
	}
	m.version++
	records[key] = Record{Key: key, Version: m.version, Value: bytes.Clone(value)}
	return m.version, nil
}
