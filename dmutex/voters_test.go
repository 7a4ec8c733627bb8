package dmutex_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
)

// Most members of a large group only renew, and a voter learns the outcome of that from its own replica. It must hear
// from the leader all the same.
func TestStatusAtEveryMemberFollowsAChangeOfVoters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		addrs := addresses(7)
		old, changed := addrs[:3], addrs[3:6]
		g, nodes := embedded(t, len(old), dmutex.Config{Logger: zap.NewNop()})
		g.config.Voters, g.config.FormerVoters = changed, old
		nodes = append(nodes, g.join(addrs[3:]...)...)

		for restarted := range len(old) + 1 {
			time.Sleep(2 * lease)
			inForce, change := old, &dmutex.VoterChange{To: changed, WaitingFor: old[restarted:]}
			if restarted == len(old) {
				inForce, change = changed, nil
			}
			for _, node := range nodes {
				status, err := node.Status(t.Context())
				require.NoError(t, err)
				require.Equal(t, change, status.VoterChange, "at %s, after %d restarts", node.Addr(), restarted)
				require.Equal(t, []dmutex.VoterStatus{
					{Addr: inForce[0], Answers: true}, {Addr: inForce[1], Answers: true}, {Addr: inForce[2], Answers: true},
				}, status.Voters)
			}
			if restarted < len(old) {
				require.NoError(t, nodes[restarted].Close())
				nodes[restarted] = g.join(old[restarted])[0]
			}
		}
	})
}
