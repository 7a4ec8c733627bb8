package driver

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnAlarmThatIsDueRingsAtOnceWithoutFiringATimer(t *testing.T) {
	for _, after := range []time.Duration{0, -time.Second} {
		synctest.Test(t, func(t *testing.T) {
			var rings atomic.Int32
			a := alarm{ring: func() { rings.Add(1) }}
			for range 2 { // the first makes the timers, and the second resets them
				a.set(after)
				synctest.Wait()
				assert.EqualValues(t, 1, rings.Swap(0))
				assert.True(t, a.first.Stop(), "the first timer is still to fire")
				assert.True(t, a.spare.Stop(), "the spare is still to fire")
			}
		})
	}
}
