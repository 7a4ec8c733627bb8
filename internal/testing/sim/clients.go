package sim

import (
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/member"
)

// balancerAddr is the address of the load balancer, which leads to the next machine on each dial.
const balancerAddr = "balancer"

// An access is the way in which a world's clients reach the group.
type access int

const (
	throughBalancer      access = iota // which skips the machines where no process runs; clients can dial nothing else
	throughBlindBalancer               // the same, but it skips none
	direct                             // clients have the address of every machine
)

// addClient adds a machine whose processes are clients.
func (w *world) addClient() *machine {
	m := w.addMachine()
	m.client = true
	return m
}

// serverMachines returns the machines that can be dialled.
func (w *world) serverMachines() []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.client })
}

// servers returns the live members that are no clients.
func (w *world) servers() []*process { return slices.DeleteFunc(w.lockers(), (*process).isClient) }

// liveClients returns the other live members.
func (w *world) liveClients() []*process {
	return slices.DeleteFunc(w.lockers(), func(p *process) bool { return !p.client })
}

func (p *process) isClient() bool { return p.client }

func (p *process) isLastServerOfClients() bool {
	return slices.Equal(p.world.servers(), []*process{p}) && len(p.world.liveClients()) > 0
}

// reachesOnly reports whether a client's addresses lead to no other server, as they were given before the others came.
func (p *process) reachesOnly(server *process) bool {
	return p.world.access == direct && slices.Equal([]*process{server},
		slices.DeleteFunc(p.world.servers(), func(s *process) bool { return !slices.Contains(p.via, s.addr) }))
}

// relays returns the processes that now run at the addresses of a client's relays.
func (p *process) relays() (relays []*process) {
	for _, addr := range p.member.Relays() {
		relays = append(relays, p.world.byAddr[addr].process)
	}
	return relays
}

func (w *world) configureClient(config *member.Config) {
	config.Voters, config.FormerVoters, config.Priority, config.Founders = nil, nil, 0, 0
	if config.Via = []string{balancerAddr}; w.access == direct {
		config.Via = addrsOf(w.serverMachines())
	}
	if w.clientsTakeLease {
		config.Settings.Lease = 0
	}
}

// A dialer is a client's transport. Nobody can dial a client, so packets pass only over the connections that it opens.
type dialer struct {
	connections map[*machine]*process // with the process at the other end; nil if that has gone unnoticed by this one
	balanced    *machine              // where the balancer has last led, or nil
	pausing     bool                  // between two dials of the balancer
}

// Redial implements member.Host. As in package driver, it goes through the outbox as an empty packet.
func (p *process) Redial(addr string) { p.Send(addr, 0, nil) }

// dial returns the machine that a client's packet for an address travels to, or nil if it goes nowhere.
func (p *process) dial(addr string) *machine {
	w, d := p.world, &p.dialer
	to := w.byAddr[addr]
	if addr == balancerAddr {
		if d.balanced == nil {
			d.balanced = w.network.balance()
			w.logf("    the balancer leads %s to %s", p.addr, d.balanced.addr)
			w.judge.noteBalancing(p, d.balanced.process)
		}
		to = d.balanced
	}
	if to == nil || to.client {
		return nil
	}
	switch peer, connected := d.connections[to]; {
	case connected && (peer == nil || peer.dead):
		if !to.unplugged {
			d.forget(to)
			w.network.reset(p.machine, to)
		}
		return nil
	case connected:
	case addr != balancerAddr && w.access != direct:
		return nil
	case to.runs():
		d.connections[to] = to.process
	case !to.unplugged:
		d.forget(to)
	}
	return to
}

// silentPatience is how long a client's Join goes on dialling an address that is silent.
const silentPatience = 15 * time.Second

// balancerHasSilentTarget reports whether a dial may lead to a machine without power. The dials of other clients decide
// how often in a row one client is led there, and until it has found a member it knows no lease to take its pace from.
func (w *world) balancerHasSilentTarget() bool {
	return w.access == throughBlindBalancer && slices.ContainsFunc(w.serverMachines(), func(m *machine) bool { return m.unplugged })
}

// balance returns the machine for the balancer's next connection.
func (n *network) balance() *machine {
	machines := n.world.serverMachines()
	for range machines {
		if n.balancerTurn++; n.world.access == throughBlindBalancer || machines[n.balancerTurn%len(machines)].runs() {
			break
		}
	}
	return machines[n.balancerTurn%len(machines)]
}

func (d *dialer) forget(m *machine) {
	if delete(d.connections, m); d.balanced == m {
		d.balanced = nil
	}
}

// noteReset follows the news that a connection was reset, which may be about an earlier one than the present.
func (d *dialer) noteReset(m *machine) {
	if peer := d.connections[m]; peer == nil || peer.dead {
		d.forget(m)
	}
}

// hangUp breaks the connections between p and clients, whichever end p is.
func (p *process) hangUp() {
	for _, m := range p.world.machines {
		if m.client && m.process != nil {
			for server, peer := range m.process.dialer.connections {
				if m.process == p || peer == p {
					m.process.dialer.connections[server] = nil
				}
			}
		}
	}
}

// destination returns the machine that a packet of p travels to, or nil.
func (p *process) destination(addr string) *machine {
	if p.client {
		return p.dial(addr)
	}
	to := p.world.byAddr[addr]
	if to != nil && to.client && (to.process == nil || to.process.dialer.connections[p.machine] != p) {
		return nil
	}
	return to
}
