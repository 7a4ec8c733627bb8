package membership

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// The backlog of a member that has crashed must not pass for signs of life, or a live member would resign over it.
func TestRenewalsThatOverlapCountAsOne(t *testing.T) {
	const key = memberPrefix + "a-1"
	for want, acknowledged := range map[int][]uint64{1: {1, 2, 2, 1, 2}, 2: {1, 2, 3}, 3: {0, 0, 0, 0}} {
		s := &snapshot{environment: new(environment), reader: wire.NewReader(nil)}
		for i, count := range acknowledged {
			value := record{lease: time.Second, member: Member{Key: key, Addr: "a:1"}, acknowledged: count}.encode()
			s.applyListing(storecall.Result{Records: []store.Record{{Key: key, Version: int64(i + 1), Value: value}}})
		}
		require.Equal(t, want, s.records[key].renewals, "%v", acknowledged)
	}
}
