package driver

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/transport"
)

// A countingLender lends nothing, and counts the calls.
type countingLender struct {
	transport.Transport
	borrows, recalls atomic.Int64
}

func (l *countingLender) Borrow(*atomic.Bool) { l.borrows.Add(1) }
func (l *countingLender) Recall()             { l.recalls.Add(1) }

func TestOnlyALoneCallerThatComesBackQuicklyBorrows(t *testing.T) {
	var lender countingLender
	b := borrowing{lender: &lender}
	now := time.Second
	waitAfter := func(gap time.Duration) (borrowed bool) {
		now += gap
		borrows, recalls := lender.borrows.Load(), lender.recalls.Load()
		b.read(b.beginWait(now))
		borrowed = lender.borrows.Load() > borrows
		assert.Equal(t, !borrowed, lender.recalls.Load() > recalls, "a caller that does not read needs the transport to")
		return borrowed
	}
	assert.False(t, waitAfter(0), "the first wait")
	b.endWait(now)
	assert.True(t, waitAfter(quickReturn-1))
	assert.False(t, waitAfter(0), "a second waiter")
	b.endWait(now)
	b.endWait(now)
	assert.False(t, waitAfter(quickReturn))
}

func TestALockThatComesAtOnceEndsALoan(t *testing.T) {
	var lender countingLender
	d := alone(t, func(c *Config) { lender.Transport, c.Transport = c.Transport, &lender })
	require.NoError(t, take(t, d, "x").Release())
	before := lender.recalls.Load()
	hold := take(t, d, "x")
	require.False(t, hold.waited)
	assert.Equal(t, before+1, lender.recalls.Load())
}
