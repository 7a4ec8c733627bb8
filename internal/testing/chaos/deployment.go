//go:build unix && !released

package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Settings are what an operator can change in a running group.
type Settings struct {
	Voters, FormerVoters []int         // members, by their numbers
	Lease                time.Duration // zero for that of the Config, which clients then take from the group
	Secret, OtherSecret  string
	Build                Build
}

// A Deployment is a group under load whose members are restarted one at a time, as docs/operations.md says. Each member
// also keeps a name of its own, so that every restart has holds to carry over.
type Deployment struct {
	*Group

	// Settings are those of each process that starts from now on.
	Settings Settings

	kept map[int]Hold // by member
}

// Deploy starts a group with the given settings in the place of cfg's. Each member that will ever vote needs a fixed
// address.
func Deploy(t testing.TB, cfg Config, settings Settings) *Deployment {
	d := &Deployment{Settings: settings, kept: map[int]Hold{}}
	cfg.Lease = cmp.Or(settings.Lease, cfg.Lease)
	cfg.Build = func(int) Build { return d.Settings.Build }
	cfg.Override = func(member int, _ []string) map[string]any {
		settings := d.Settings
		if member >= cfg.Members {
			settings.Voters, settings.FormerVoters = nil, nil // a client has none
		}
		return settings.override(cfg.Network)
	}
	d.Group = Start(t, cfg)
	d.Load(100 * time.Millisecond)
	for _, member := range d.Running() {
		d.keepOwnName(member)
	}
	return d
}

// override leaves out the fields that are not set, since the last release does not know them all.
func (s Settings) override(network Network) map[string]any {
	tcp := map[string]any{}
	fields := map[string]any{"Voters": addresses(network, s.Voters), "TCP": tcp}
	if s.Lease != 0 {
		fields["Lease"] = s.Lease
	}
	if s.FormerVoters != nil {
		fields["FormerVoters"] = addresses(network, s.FormerVoters)
	}
	if s.Secret != "" {
		tcp["Secret"] = []byte(s.Secret)
	}
	if s.OtherSecret != "" {
		tcp["OtherSecrets"] = [][]byte{[]byte(s.OtherSecret)}
	}
	return fields
}

// addresses returns the members' addresses, sorted as Status has them.
func addresses(network Network, members []int) (addrs []string) {
	for _, member := range members {
		addrs = append(addrs, network.addr(member))
	}
	slices.Sort(addrs)
	return addrs
}

func (d *Deployment) keepOwnName(member int) {
	d.kept[member] = d.Keep(member, fmt.Sprint("kept by ", member))
}

// Roll restarts the given members in turn, or starts those that do not run. It goes on to the next as soon as one has
// joined and locked. Then it checks the group.
func (d *Deployment) Roll(members ...int) {
	d.t.Helper()
	for _, member := range members {
		d.restart(member)
		d.keepOwnName(member)
	}
	d.Check()
}

func (d *Deployment) restart(member int) {
	if !d.processes[member].hasExited() {
		d.Close(member)
	}
	d.Launch(member)
}

// RollAll rolls the members that run, in a random order.
func (d *Deployment) RollAll() {
	d.t.Helper()
	d.Roll(shuffled(d.Running())...)
}

func shuffled(members []int) []int {
	members = slices.Clone(members)
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	return members
}

// Check requires that every running member is granted the contended names anew and still has its own, and that no hold
// has ever been lost.
func (d *Deployment) Check() {
	d.t.Helper()
	since := Now()
	for _, member := range d.Running() {
		for _, name := range busyNames {
			d.await(fmt.Sprintf("member %d to get %q", member, name), func() bool { return d.processes[member].lastValid[name] > since })
		}
		require.False(d.t, d.Recheck(d.kept[member]).Released, "%v has ended", d.kept[member])
	}
	for _, hold := range d.History() {
		require.False(d.t, hold.Lost, "%v was lost", hold)
	}
}

// Crash kills members at once, and returns how long it took until a survivor had the name that the first one kept.
func (d *Deployment) Crash(victims ...int) time.Duration {
	d.t.Helper()
	return d.outlive(d.Kill, victims...)
}

// outlive is Crash with any fault. A victim that is only paused is killed at the end, so that it reports no loss.
func (d *Deployment) outlive(strike func(victim int), victims ...int) time.Duration {
	d.t.Helper()
	survivors := slices.DeleteFunc(d.Running(), func(member int) bool { return slices.Contains(victims, member) })
	name, struck := d.kept[victims[0]].Names[0], Now()
	d.Do(survivors[0], Task{Names: []string{name}})
	for _, victim := range victims {
		strike(victim)
	}
	successor := d.AwaitHold("the next grant of "+name, func(h Hold) bool { return h.Names[0] == name && h.Asked > struck })
	for _, victim := range victims {
		d.Kill(victim)
	}
	d.Check()
	return successor.Granted - struck
}
