package membership

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/timing"
)

func TestPatienceIsBackToNormalEightLeasesAfterAnyRunOfOustings(t *testing.T) {
	r := &ranking{environment: &environment{lease: timing.Lease(time.Second)}}
	usual := r.patience()
	for i := range 3 * maxBackOff {
		r.noteOusting(strconv.Itoa(i))
	}
	require.Equal(t, usual<<maxBackOff, r.patience())
	r.now.Mono += 8 * time.Second
	require.Equal(t, usual, r.patience())
}
