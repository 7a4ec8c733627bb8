//go:build unix

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/testflag"
	"github.com/godmutex/go-dmutex/transport"
)

func threeVoters() Settings { return Settings{Voters: []int{0, 1, 2}, Lease: SteadyLease} }

// deploy starts the first members of a group, and leaves the spares for later. It adds a client where there can be one.
func deploy(t *testing.T, algorithm dmutex.Algorithm, members, spares int, settings Settings) *Deployment {
	cfg := Config{Members: members + spares, Spares: spares, Algorithm: algorithm}
	if settings.Build == Current {
		cfg.Clients = min(ClientsUnder(algorithm), 1)
	}
	cfg.Network = Proxy(t, cfg.Members+cfg.Clients)
	return Deploy(t, cfg, settings)
}

// refusal returns why a process with the given settings cannot join, and checks that its attempt has cost nobody a hold.
func refusal(t *testing.T, d *Deployment, s Settings) error {
	tcpConfig := transport.TCPConfig{Secret: []byte(s.Secret)}
	if s.OtherSecret != "" {
		tcpConfig.OtherSecrets = [][]byte{[]byte(s.OtherSecret)}
	}
	tcp, err := transport.ListenTCP(anyLoopbackPort, tcpConfig)
	require.NoError(t, err)
	d.expectedErrors[fmt.Sprintf(`"from":%q`, tcp.Addr())] = true // the members say whom they refuse
	ctx, cancel := context.WithTimeout(t.Context(), d.Lease)
	defer cancel()
	node, err := dmutex.Join(ctx, dmutex.Config{
		Group: d.Name, Transport: tcp, Algorithm: d.Algorithm, Logger: zap.NewNop(),
		Voters: addresses(d.Network, s.Voters), FormerVoters: addresses(d.Network, s.FormerVoters), Lease: s.Lease,
	})
	if err == nil {
		t.Cleanup(func() { _ = node.Close() }) // the test is about to fail
	}
	d.Check()
	return err
}

func requireMismatch(t *testing.T, d *Deployment, s Settings, remedy string) {
	t.Helper()
	err := refusal(t, d, s)
	require.ErrorIs(t, err, dmutex.ErrMismatch)
	require.ErrorContains(t, err, remedy)
}

// Each of these follows a section of docs/operations.md. They mostly wait, so by default they run at once.
func TestChangesToARunningGroup(t *testing.T) {
	t.Parallel()
	var subtests sync.WaitGroup
	for _, change := range []struct {
		name  string
		usual dmutex.Algorithm
		run   func(*testing.T, dmutex.Algorithm)
	}{
		{"two voters restart while the third is dead", dmutex.Centralized, rollBesideADeadVoter},
		{"two voters alone restart", dmutex.RicartAgrawala, rollTwoVoters},
		{"a dead voter is replaced", dmutex.Maekawa, replaceADeadVoter},
		{"three voters become five and then three", dmutex.Centralized, growAndShrink},
		{"a move to all new voters is called off and then made", dmutex.TokenRing, callOffAndMove},
		{"the lease grows and shrinks", dmutex.Centralized, changeLease},
		{"the secret is changed", dmutex.TokenRing, changeSecret},
		{"a crash of a majority takes all voters", dmutex.Maekawa, recoverFromACrashedMajority},
		{"a full stop changes the algorithm", dmutex.RicartAgrawala, changeAlgorithm},
		{"an upgraded group is changed and rolled back", dmutex.Centralized, upgradeChangeAndRollBack},
	} {
		subtests.Go(func() {
			t.Run(change.name, func(t *testing.T) {
				if *testflag.Long {
					EachAlgorithm(t, change.run)
				} else {
					change.run(t, change.usual)
				}
			})
		})
		if *testflag.Long || raceDetector {
			subtests.Wait()
		}
	}
	subtests.Wait()
}

func rollBesideADeadVoter(t *testing.T, algorithm dmutex.Algorithm) {
	d := deploy(t, algorithm, 4, 0, threeVoters())
	voters := rand.Perm(3)
	d.Crash(voters[2])
	d.Roll(voters[0], voters[1], voters[0], voters[1])
	d.Roll(voters[2])
	for _, voter := range shuffled(voters)[:testflag.Size(1, 3)] {
		d.Crash(voter)
		d.Roll(voter)
	}
}

func rollTwoVoters(t *testing.T, algorithm dmutex.Algorithm) {
	deploy(t, algorithm, 2, 0, Settings{Voters: []int{0, 1}, Lease: SteadyLease}).Roll(0, 1, 0, 1, 1, 0)
}

func replaceADeadVoter(t *testing.T, algorithm dmutex.Algorithm) {
	const replacement = 4
	d := deploy(t, algorithm, 4, 1, threeVoters())
	voters := rand.Perm(3)
	d.Crash(voters[2])
	changed := []int{voters[0], voters[1], replacement}
	requireMismatch(t, d, Settings{Voters: changed, Lease: d.Lease}, "also give that list as Config.FormerVoters")
	d.ChangeVoters(changed...)
	requireMismatch(t, d, threeVoters(), "use the group's list")
	d.Crash(voters[0])
}

func growAndShrink(t *testing.T, algorithm dmutex.Algorithm) {
	d := deploy(t, algorithm, 3, 2, threeVoters())
	d.ChangeVoters(0, 1, 2, 3, 4)
	victims := rand.Perm(3)[:2] // a majority of the old list
	d.Crash(victims...)
	d.Roll(victims...)

	voters := rand.Perm(5)[:3]
	d.ChangeVoters(voters...)
	require.Len(t, d.nonVoters(), d.Clients)
	d.Crash(voters[0])
}

func callOffAndMove(t *testing.T, algorithm dmutex.Algorithm) {
	d := deploy(t, algorithm, 3, 3, threeVoters())
	old, changed := d.Settings.Voters, []int{3, 4, 5}
	d.Settings.Voters, d.Settings.FormerVoters = changed, old
	d.Roll(3, 4, 5, 0, 1)
	d.awaitVoters(0, old, &dmutex.VoterChange{To: addresses(d.Network, changed), WaitingFor: addresses(d.Network, []int{2})})

	d.Settings.Voters, d.Settings.FormerVoters = old, changed
	d.RollAll()
	for _, member := range d.Running() {
		d.awaitVoters(member, old, nil)
	}
	d.Settings.FormerVoters = nil
	d.RollAll()
	d.ChangeVoters(changed...)
}

func changeLease(t *testing.T, algorithm dmutex.Algorithm) {
	settings := threeVoters()
	settings.Lease = testflag.Size(2*time.Second, time.Second)
	deploy(t, algorithm, 4, 0, settings).LengthenAndShortenLease(
		testflag.Size(6*time.Second, 4*time.Second), testflag.Size(2*time.Second, time.Second/2))
}

func changeSecret(t *testing.T, algorithm dmutex.Algorithm) {
	const oldSecret, newSecret = "the secret that has leaked", "the secret that replaces it"
	settings := threeVoters()
	settings.Secret = oldSecret
	d := Deploy(t, Config{Members: 4, Network: Loopback(t, 4), Algorithm: algorithm}, settings) // a Proxy cannot read TLS
	for _, secrets := range [][2]string{{oldSecret, newSecret}, {newSecret, oldSecret}, {newSecret, ""}} {
		d.Settings.Secret, d.Settings.OtherSecret = secrets[0], secrets[1]
		d.RollAll()
	}

	// The latecomer accepts the new secret, so only the members can be the ones that refuse.
	d.expectedErrors["different secret"] = true
	settings.OtherSecret = newSecret
	require.ErrorContains(t, refusal(t, d, settings), "does not accept this member's secret")
}

func recoverFromACrashedMajority(t *testing.T, algorithm dmutex.Algorithm) {
	const survivor = 0
	d := deploy(t, algorithm, 3, 0, Settings{Voters: []int{0, 1, 2}, Lease: 2 * time.Second})
	d.Kill(1)
	d.Kill(2)
	d.AwaitHold("the survivor to lose its hold", func(h Hold) bool { return h.Asked == d.kept[survivor].Asked && h.Lost })
	d.Launch(1)
	requireNoGrantUntilALeaseAfter(t, d, 2)
}

func changeAlgorithm(t *testing.T, algorithm dmutex.Algorithm) {
	d := Deploy(t, Config{Members: 3, Network: Proxy(t, 3), Algorithm: algorithm}, Settings{Voters: []int{0, 1, 2}, Lease: 2 * time.Second})
	d.Close(0, 1, 2)
	d.Algorithm = algorithms[(slices.Index(algorithms, algorithm)+1)%len(algorithms)]
	d.Launch(0)
	d.Launch(1)
	requireNoGrantUntilALeaseAfter(t, d, 2)
}

// requireNoGrantUntilALeaseAfter starts the last voter, after the others have had the time to go on without it.
func requireNoGrantUntilALeaseAfter(t *testing.T, d *Deployment, lastVoter int) {
	since := Now()
	time.Sleep(2 * d.Lease)
	started := Now()
	d.Launch(lastVoter)
	d.AwaitProgress()
	for _, hold := range d.History() {
		require.False(t, hold.Granted > since && hold.Granted < started+d.Lease, "%v came too soon", hold)
	}
}

func upgradeChangeAndRollBack(t *testing.T, algorithm dmutex.Algorithm) {
	if !*testflag.Long {
		t.Skip("this needs -long; TestBesideTheLastRelease rolls forward and back without a change in between")
	}
	settings, released := threeVoters(), Released(t)
	settings.Build = released
	d := deploy(t, algorithm, 4, 1, settings)
	d.Settings.Build = Current
	order := rand.Perm(4)
	d.Roll(order[:3]...)
	requireMismatch(t, d, Settings{Voters: settings.Voters, Lease: 2 * d.Lease}, "upgrade every member")
	requireMismatch(t, d, Settings{Voters: []int{1, 2, 4}, FormerVoters: settings.Voters, Lease: d.Lease}, "upgrade every member")
	d.Roll(order[3])
	d.ChangeVoters(1, 2, 4)
	d.ChangeLease(SteadyLease + time.Second)

	d.Settings.Build = released
	d.RollAll()
	d.Crash(1)
}

func TestPromisesHoldThroughChangesDuringFaults(t *testing.T) {
	t.Parallel()
	full := *testflag.Long || *duration > 0
	torment := func(t *testing.T, algorithm dmutex.Algorithm) {
		cfg := Config{Members: 4, Clients: min(ClientsUnder(algorithm), 1), Algorithm: algorithm, Election: anyElection(), Revocations: true}
		if full {
			cfg.Members, cfg.Clients = 5, ClientsUnder(algorithm)
		}
		cfg.Network = NamespacesOrProxy(t, cfg.Members+cfg.Clients)
		Deploy(t, cfg, Settings{Voters: []int{0, 1, 2}, Lease: lease}).TormentWhileChanging(tormentTime())
	}
	if full {
		EachAlgorithm(t, torment)
	} else {
		torment(t, dmutex.Centralized)
	}
}
