//go:build linux

package stress

import (
	"flag"
	"runtime"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/chaos"
)

var (
	lease      = flag.Duration("lease", 5*time.Second, "the groups' lease")
	percent    = flag.Float64("percent", 100, "the number of names and requests, as a percentage of the full size")
	runs       = flag.Int("runs", 5, "how many groups play a scene at once, where the figure is a median")
	busy       = flag.Int("busy", 50, "how many CPU-bound goroutines each voter runs in BenchmarkBusyVoters")
	profileDir = flag.String("profiles", "", "write each member's CPU profile of each measured event to this `folder`")
)

const voters = 3

func TestMain(m *testing.M) {
	chaos.Main(connectEtcd)
	goleak.VerifyTestMain(m)
}

// scaled applies -percent to a full size.
func scaled(full int) int { return max(1, int(float64(full)**percent/100)) }

func leases(n float64) time.Duration { return time.Duration(n * float64(*lease)) }

func inLeases(d time.Duration) float64 { return float64(d) / float64(*lease) }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func eachAlgorithm(b *testing.B, run func(*testing.B, dmutex.Algorithm)) {
	for _, algorithm := range []dmutex.Algorithm{dmutex.Centralized, dmutex.TokenRing, dmutex.RicartAgrawala, dmutex.Maekawa} {
		b.Run(algorithm.String(), func(b *testing.B) { run(b, algorithm) })
	}
}

// start fills in what the benchmarks have in common, and starts a group.
func start(t testing.TB, cfg chaos.Config) *chaos.Group {
	cfg.Lease, cfg.Quiet = *lease, true
	if cfg.Store == "" {
		cfg.Voters = voters
	}
	if cfg.Network == nil {
		cfg.Network = chaos.Loopback(t, voters)
	}
	if cfg.Processors == 0 {
		cfg.Processors = runtime.NumCPU()
	}
	return chaos.Start(t, cfg)
}

// equalPriority is the default of dmutex, whereas chaos ranks the members by their numbers.
func equalPriority(int) int { return 0 }
