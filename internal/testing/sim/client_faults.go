package sim

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/membership"
)

// These faults aim at what a client depends on: its relays, its connections, and there being any server at all.
var clientFaults = []fault{(*trial).strikeRelays, (*trial).strandRelay, (*trial).dropConnections, (*trial).crashServers}

// withClient strikes a client, which usually has a hold that lasts through the fault.
func (t *trial) withClient(strike func(*process)) {
	if clients := t.liveClients(); len(clients) > 0 {
		p := pick(t.rand, clients...)
		if holds := t.judge.holdsOf(p); holds != nil {
			pick(t.rand, holds...).keepUntil = t.now + t.upTo(3*t.Lease)
		}
		strike(p)
	}
}

// strikeRelays takes away a client's relays, at once or one after the other.
func (t *trial) strikeRelays() {
	t.withClient(func(client *process) {
		for _, relay := range client.relays() {
			t.during(pick(t.rand, 0, t.upTo(t.Lease/2)), func() {
				switch kind := t.rand.IntN(4); {
				case kind == 0:
					t.crash(relay.machine)
				case kind == 1 && !relay.dead && !relay.paused:
					relay.pause()
					t.after(t.span(), relay.wake)
				case kind == 2:
					t.cutAll([]*machine{client.machine}, []*machine{relay.machine})
				}
			})
		}
	})
}

// strandRelay cuts a client and one of its relays off from all the others. If that relay is the coordinator and still
// reaches the store, the two go on in their old term with valid leases.
func (t *trial) strandRelay() {
	t.withClient(func(client *process) {
		relays := client.relays()
		if len(relays) == 0 {
			return
		}
		stranded := []*machine{pick(t.rand, relays...).machine, client.machine}
		others := slices.DeleteFunc(slices.Clone(t.machines), func(m *machine) bool { return slices.Contains(stranded, m) })
		t.cutAll(stranded[:1+t.rand.IntN(2)], others)
		if t.chance(0.5) {
			t.store.blind[stranded[0]] = true
			t.after(t.span(), func() { delete(t.store.blind, stranded[0]) })
		}
	})
}

// dropConnections resets every connection of a client several times, as a load balancer that restarts does.
func (t *trial) dropConnections() {
	t.withClient(func(p *process) {
		for range 1 + t.rand.IntN(4) {
			t.during(t.upTo(t.Lease/2), func() {
				if !p.dead {
					p.disconnect()
				}
			})
		}
	})
}

// disconnect resets a client's connections, and both ends hear of it.
func (p *process) disconnect() {
	p.world.logf("the connections of %s are dropped", p.addr)
	for _, m := range p.world.machines {
		if p.dialer.connections[m] != nil {
			p.world.network.reset(p.machine, m)
		}
	}
	p.resetConnections()
}

// crashServers leaves only clients and witnesses, for a moment or for longer than a lease.
func (t *trial) crashServers() {
	t.withClient(func(*process) {
		for _, p := range t.servers() {
			if t.chance(0.5) || p.paused || p.closing {
				t.crash(p.machine)
			} else {
				p.shutDown(t.Lease / 10)
				t.after(t.span(), func() { t.reviveWhenStopped(p.machine) })
			}
		}
	})
}

// maybeDismissClients ends the clients for good if a member of level 1 may run, because the two keep each other out.
func (t *trial) maybeDismissClients() {
	if t.rollout >= allButWitnessesUpgraded &&
		!slices.ContainsFunc(t.lockers(), func(p *process) bool { return p.level < membership.TermsLevel }) {
		return
	}
	for _, m := range t.machines {
		if m.switchedOff = m.switchedOff || m.client; m.client && m.runs() {
			m.process.crash()
		}
	}
}
