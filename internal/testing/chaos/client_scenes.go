//go:build unix && !released

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
)

// SteadyLease is long enough that no hold is lost on a busy machine.
const SteadyLease = 3 * time.Second

// The cast of the scenes with clients.
const (
	servers      = 3
	firstClient  = servers
	secondClient = servers + 1
)

// ClientScenes runs subtests in which three members serve two clients, each of which knows only its balancer. cfg names
// an outside store, or is zero for the embedded one.
func ClientScenes(t *testing.T, cfg Config) {
	cfg.Members, cfg.Clients, cfg.Lease = servers, 2, SteadyLease
	cfg.Priority = func(int) int { return 1 } // as dmutex serve --clients has it
	var settings Settings
	if cfg.Store == "" {
		cfg.Voters, settings.Voters = servers, []int{0, 1, 2}
	}
	connected := func(t *testing.T) Config {
		cfg := cfg
		cfg.Network = NamespacesOrProxy(t, cfg.Members+cfg.Clients)
		return cfg
	}
	atOnce(t, map[string]func(*testing.T){
		"a client keeps its hold while every member restarts": func(t *testing.T) {
			Deploy(t, connected(t), settings).rollUnderClients()
		},
		"a client keeps its hold when its member is killed": func(t *testing.T) {
			Deploy(t, connected(t), settings).strikeRelays((*Group).Kill)
		},
		"a client keeps its hold when its member is stopped": func(t *testing.T) {
			Deploy(t, connected(t), settings).strikeRelays((*Group).Pause)
		},
		"a client that is cut off or killed costs only its own locks": func(t *testing.T) {
			Start(t, connected(t)).strikeClients()
		},
	})
}

// hostsCacheTime is for how long package net goes by an old /etc/hosts. For so long after a restart in Namespaces, others
// may dial a member's former IP address, and Status then rightly says that the member does not answer.
const hostsCacheTime = 5 * time.Second

// readStatus returns the first complete Status, or the error of a call that no stale address can explain.
var readStatus = NewCall(func(node *dmutex.Node, _ struct{}) (dmutex.Status, error) {
	for first := Now(); ; time.Sleep(pollInterval) {
		began := Now()
		if status, err := node.Status(context.Background()); err == nil || began > first+hostsCacheTime+SteadyLease {
			return status, err
		}
	}
})

var canDial = NewCall(func(_ *dmutex.Node, addr string) (bool, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return false, nil
	}
	return true, conn.Close()
})

func (d *Deployment) rollUnderClients() {
	if _, confined := d.Network.(*namespaces); confined {
		for _, addr := range slices.Concat(d.addrs, d.StoreAddrs) {
			require.True(d.t, canDial.On(d.Group, 0, addr), "a member cannot reach %s", addr)
			require.False(d.t, canDial.On(d.Group, firstClient, addr), "the client reaches %s", addr)
		}
	}
	for range 2 {
		d.requireFullStatusAt(firstClient)
		d.Roll(rand.Perm(servers)...)
	}
	d.requireFullStatusAt(firstClient)
	d.requireEveryJoinToHaveWorked()
}

// requireFullStatusAt checks that a member's Status shows everybody, and each kept name with the token of its grant.
func (d *Deployment) requireFullStatusAt(member int) {
	d.t.Helper()
	status := readStatus.On(d.Group, member, struct{}{})
	require.Len(d.t, status.Members, len(d.processes))
	for _, hold := range d.kept {
		at := slices.IndexFunc(status.Locks, func(lock dmutex.LockStatus) bool { return lock.Name == hold.Names[0] })
		require.GreaterOrEqual(d.t, at, 0, "Status lacks %v", hold)
		require.Len(d.t, status.Locks[at].Holders, 1)
		require.Equal(d.t, hold.Token, status.Locks[at].Holders[0].Token)
	}
}

// strikeRelays strikes the member through which the first client has joined, and so renews its lease: once an ordinary
// member, and once the coordinator. The second client lives through both.
func (d *Deployment) strikeRelays(strike func(*Group, int)) {
	for _, offset := range []int{1 + rand.N(servers-1), 0} {
		coordinator := slices.Index(d.addrs, readStatus.On(d.Group, secondClient, struct{}{}).Coordinator)
		require.GreaterOrEqual(d.t, coordinator, 0)
		victim, balancer := (coordinator+offset)%servers, d.balancers[firstClient]
		d.Close(firstClient)
		balancer.turnTo(victim)
		d.Roll(firstClient)
		require.Positive(d.t, balancer.connections(victim))

		d.outlive(func(victim int) { strike(d.Group, victim) }, victim)
		d.Roll(victim)
		d.requireFullStatusAt(firstClient)
	}
	d.requireEveryJoinToHaveWorked()
}

func (g *Group) strikeClients() {
	hold, successor := g.outliveClient(firstClient, secondClient, func() { g.partition([]int{firstClient}, g.others(firstClient)) })
	hold = g.Recheck(hold)
	assert.True(g.t, hold.Lost)
	assert.Less(g.t, hold.Ended, successor.Granted, "the client that is cut off is told first")

	g.Heal()
	g.outliveClient(secondClient, firstClient, func() { g.Kill(secondClient) })
	g.requireEveryJoinToHaveWorked()
}

// outliveClient has a fault strike a client that holds a name, for which the heir then waits. Until the heir has it,
// everybody else contends for another name, and must not notice.
func (g *Group) outliveClient(victim, heir int, strike func()) (hold, successor Hold) {
	const contended = "contended"
	name := fmt.Sprint("kept by ", victim)
	since := Now()
	g.Do(heir, Task{Names: []string{contended}})
	hold = g.Keep(victim, name)
	g.AwaitHold("the heir to be ready", func(h Hold) bool { return h.Member == heir && h.Granted > since })
	strike()
	struck := Now()
	g.Do(heir, Task{Names: []string{name}})

	var longest time.Duration
	for successor.Granted == 0 {
		require.Less(g.t, Now()-struck, 2*g.Lease, "%q is still taken", name)
		round := Now()
		for _, member := range g.others(victim) {
			g.Do(member, Task{Names: []string{contended}, For: checkInterval, Add: 1})
		}
		for _, member := range g.others(victim) {
			h := g.AwaitHold("a bystander's grant", func(h Hold) bool {
				return h.Member == member && h.Names[0] == contended && h.Asked > round
			})
			longest = max(longest, h.Granted-h.Asked)
		}
		for _, h := range g.History() {
			if h.Names[0] == name && h.Asked > struck {
				successor = h
			}
		}
	}
	took := successor.Granted - struck
	g.t.Logf("the client's lock was free after %.2f leases; the others waited %.2f at most",
		float64(took)/float64(g.Lease), float64(longest)/float64(g.Lease))
	assert.Greater(g.t, took, g.Lease/2, "the client had lost its lease before the fault, so nothing was tested")
	assert.Less(g.t, took, g.Lease*3/2)
	assert.Less(g.t, longest, g.Lease/2, "a wait for the client's lease would be longer")
	return hold, successor
}

func (g *Group) requireEveryJoinToHaveWorked() {
	for _, entry := range g.entries() {
		require.NotEqual(g.t, gaveUpJoining, entry.Msg, entry.line)
	}
}
