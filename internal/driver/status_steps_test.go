package driver

import (
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/member"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

// Status and the status page's filter do all else without the mutex.
func TestStatusReadsEachHeldNameOnceAndABoundedNumberInOneEvent(t *testing.T) {
	names := testflag.Size(10_000, 2_000_000)
	synctest.Test(t, func(t *testing.T) {
		d := alone(t)
		for i := range names {
			take(t, d, strconv.Itoa(i))
		}
		var walk *engine.Walk
		d.Inspect(func(m *member.Member, _ member.Time) { walk = m.Walk() })

		read := 0
		for uses, more := []engine.Use(nil), true; more; read += len(uses) {
			uses, more = d.readUses(walk, uses[:0])
			require.LessOrEqual(t, len(uses), 2048)
		}
		require.Equal(t, names, read)
	})
}
