package engine

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
)

type quietHost struct{}

func (quietHost) Transmit(int, []byte) {}
func (quietHost) Answered(*Request)    {}
func (quietHost) Lost(*Request, error) {}

func viewOfOne(epoch uint64) View {
	return View{Epoch: epoch, ID: epoch, Members: []election.Peer{{Addr: "a"}}}
}

func TestTokensArePositiveAndRiseWhateverTheEpochAndTheTime(t *testing.T) {
	const lastEpoch = math.MaxInt64 >> timeBits
	testflag.SeedRapid()
	rapid.Check(t, func(t *rapid.T) {
		e := New(Config{Algorithm: Algorithm(rapid.IntRange(0, 3).Draw(t, "algorithm"))}, quietHost{})
		epoch := rapid.OneOf(rapid.Uint64Range(1, lastEpoch), rapid.Just[uint64](lastEpoch-1)).Draw(t, "epoch")
		e.Enter(0, viewOfOne(epoch))
		var last int64
		t.Repeat(map[string]func(*rapid.T){
			"lock": func(t *rapid.T) {
				var r Request
				e.Acquire(0, &r, "x", Options{Shared: rapid.Bool().Draw(t, "shared")})
				if r.State() == Held {
					require.Greater(t, r.Token(), last)
					last = r.Token()
				} else {
					require.GreaterOrEqual(t, e.session.clock.Now(), uint64(maxTime), "only the end of time refuses a free lock")
					require.True(t, e.NeedsNewView())
				}
				e.Release(0, &r)
			},
			"hear a peer": func(t *rapid.T) {
				e.session.clock.Observe(rapid.OneOf(
					rapid.Uint64Range(0, maxTime), rapid.Uint64Range(maxTime-6, maxTime+6), rapid.Just[uint64](math.MaxInt64),
				).Draw(t, "time"))
			},
			"next view": func(t *rapid.T) {
				if epoch == lastEpoch {
					t.Skip("no epoch is left")
				}
				epoch++
				e.Enter(0, viewOfOne(epoch))
			},
		})
	})
}
