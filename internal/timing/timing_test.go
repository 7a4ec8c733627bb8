package timing

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The shortest and the longest lease that dmutex allows, the default, and one that divides badly.
var leases = []Lease{Lease(50 * time.Millisecond), Lease(5 * time.Second), Lease(24 * time.Hour), 77_777_777}

// stretched returns what the fastest clock may show when d has passed on the slowest.
func stretched(d time.Duration) time.Duration { return d + d*MaxDriftPercent/100 }

func TestSafety(t *testing.T) {
	for _, l := range leases {
		noticed := stretched(l.Trust() + l.WallClockCheck())
		require.Less(t, noticed, l.Expiry(), "a holder notices its loss before it is evicted")
		require.Less(t, noticed, l.FoundingWait(), "a holder notices its loss before a new store answers")
		require.Less(t, stretched(l.RaftPollValidity()), l.RaftShrinkGuard(), "no founder uses the answer of a sole voter")
	}
}

func TestLiveness(t *testing.T) {
	for _, l := range leases {
		for _, c := range []struct {
			claim           string
			shorter, longer time.Duration
		}{
			{"a pause of half a lease costs no lease", l.Renewal() + l.Duration()/2 + l.StoreOverlap(), l.Trust()},
			{"a renewal that times out can be repeated", l.Renewal() + l.StoreTimeout() + l.StoreRetry(), l.Trust()},
			{"a Raft election costs no lease", l.Renewal() + 2*l.RaftElection() + l.RaftLongestResend(), l.Trust()},
			{"a failed call is repeated sooner than one that hangs", l.StoreRetry(), l.StoreOverlap()},
			{"a watcher's listings follow its renewals", l.Renewal(), l.WatcherListing()},
			{"each of those listings sends a beacon", stretched(l.Beacon()), l.Renewal()},
			{"one lost beacon makes nobody list", stretched(2 * l.Renewal()), l.BeaconTimeout()},
			{"a client's application outlasts its longest pause", l.LongestKnock(), l.WelcomeValidity()},
			{"a welcome outlasts several rounds of knocks", 3 * l.Knock(), l.WelcomeValidity()},
			{"a live member is seen to renew", stretched(l.Renewal() + l.WatcherListing()), l.StillRenewing()},
			{"all links are tested before anybody resigns", l.LinkSuspicion() + l.Renewal() + l.WatcherListing(), l.CutDelay()},
			{"a member is forgiven only after its longest absence", l.LongestRejoinDelay(), l.ResignationMemory()},
			{"one lost heartbeat deposes nobody", stretched(2 * l.OfficeHeartbeat()), l.OfficeSilence()},
			{"a term is replaced in time", l.OfficeSilence() + l.StoreOverlap() + l.StandInDelay(), l.Isolation()},
			{"a poll has its answers when the silence is up", l.PollWait(), l.OfficeSilence() / 3},
			{"a candidate is asked again before its answer is too old", 3 * l.OfficeHeartbeat(), l.PollValidity() / 2},
			{"a leave has time left after stepping down", l.StepDownTimeout(), l.LeaveTimeout()},
			{"a try outlasts an eviction", stretched(l.Expiry() + l.WatcherListing()), l.TryLockTimeout()},
			{"a leave ends before Close gives up", l.LeaveTimeout() + l.RaftTransfer(), l.CloseTimeout()},
		} {
			require.Less(t, c.shorter, c.longer, "%s, with a lease of %v", c.claim, l.Duration())
		}
	}
}

func TestNoDurationIsZeroOrOverflows(t *testing.T) {
	for _, l := range leases {
		for method, value := range reflect.ValueOf(l).Methods() {
			if duration, ok := value.Interface().(func() time.Duration); ok {
				require.Positive(t, duration(), "%s of %v", method.Name, l.Duration())
			}
		}
	}
}
