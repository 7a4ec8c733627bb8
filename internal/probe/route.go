package probe

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A route is a probe that this member sends to others: one of its own, or one that it forwards.
//
// Nothing is sent to a member whose link is congested, and a probe that ends meanwhile is never sent there. So a dead
// bystander costs no memory, however many tries there are, and holds up none of them.
type route struct {
	from    origin
	serial  uint64 // the ID under which it is sent
	mode    algorithm.Mode
	reached []int
	of      *routesOfName

	withName, withMember, heldBack list.Element[*route]
}

type routesOfName struct {
	name     string
	routes   list.Walkable[*route]
	walk     *list.Walk[*route] // those that have not yet been sent to the name's new targets
	rerouted list.Element[*routesOfName]
}

func (p *Probes) startRoute(from origin, name string, mode algorithm.Mode) {
	p.endRoute(from)
	p.lastSerial++
	r := &route{from: from, serial: p.lastSerial, mode: mode}
	r.withName.Value, r.withMember.Value, r.heldBack.Value = r, r, r
	if r.of, _ = p.byName.Get(name); r.of == nil {
		r.of = &routesOfName{name: name}
		r.of.rerouted.Value = r.of
		p.byName.Set(name, r.of)
	}
	if p.byMember[from.member] == nil {
		p.byMember[from.member] = new(list.List[*route])
	}
	r.of.routes.PushBack(&r.withName)
	p.byMember[from.member].PushBack(&r.withMember)
	p.routes[from], p.bySerial[r.serial] = r, r
	p.spread(r)
}

func (p *Probes) endRoute(from origin) {
	r := p.routes[from]
	if r == nil {
		return
	}
	p.env.Budget.Spend()
	for _, member := range r.reached {
		if p.host.IsMember(member) {
			p.send(member, message{topic: wire.TopicEndProbe, id: r.serial, name: r.of.name})
		}
	}
	delete(p.routes, from)
	delete(p.bySerial, r.serial)
	p.byMember[from.member].Remove(&r.withMember)
	p.setHeldBack(r, false)
	if r.of.routes.Remove(&r.withName); r.of.routes.Empty() {
		p.byName.Delete(r.of.name)
		if r.of.rerouted.Listed() {
			p.rerouted.Remove(&r.of.rerouted)
		}
	}
}

// spread sends a probe to those of its targets that it has not reached yet.
func (p *Probes) spread(r *route) {
	p.env.Budget.Spend()
	r.reached = slices.DeleteFunc(r.reached, func(member int) bool { return !p.host.IsMember(member) })
	earlier, heldBack := r.reached, false
	for member := range p.host.Targets(r.of.name, r.mode) {
		switch {
		case member == r.from.member || slices.Contains(earlier, member):
		case !p.link.IsCongested(member):
			r.reached = append(r.reached, member)
			p.send(member, message{topic: wire.TopicProbe, id: r.serial, name: r.of.name, mode: r.mode})
		default:
			if heldBack = true; !slices.Contains(p.blockers, member) {
				p.blockers = append(p.blockers, member)
			}
		}
	}
	p.setHeldBack(r, heldBack)
}

func (p *Probes) setHeldBack(r *route, heldBack bool) {
	switch {
	case heldBack && !r.heldBack.Listed():
		p.heldBack.PushBack(&r.heldBack)
	case !heldBack && r.heldBack.Listed():
		p.heldBack.Remove(&r.heldBack)
	}
}

// retryHeldBack sends the probes that were held back, once the link to one of their targets has room again.
func (p *Probes) retryHeldBack() (worked bool) {
	if p.retrying.Done() && slices.ContainsFunc(p.blockers, func(member int) bool { return !p.link.IsCongested(member) }) {
		p.blockers, p.retrying = p.blockers[:0], p.heldBack.Walk()
	}
	for ; !p.retrying.Done() && p.env.Budget.Left(); worked = true {
		p.spread(p.retrying.Next())
	}
	return worked
}

// TargetsChanged says that Host.Targets may now yield more members for the name.
func (p *Probes) TargetsChanged(name string) {
	if len(p.routes) == 0 {
		return
	}
	if of, ok := p.byName.Get(name); ok {
		of.walk.Close()
		if of.walk = of.routes.Walk(); !of.rerouted.Listed() {
			p.rerouted.PushBack(&of.rerouted)
		}
	}
}

func (p *Probes) spreadRerouted() (worked bool) {
	for ; !p.rerouted.Empty() && p.env.Budget.Left(); worked = true {
		if of := p.rerouted.Front().Value; of.walk.Done() {
			p.rerouted.Remove(&of.rerouted)
		} else {
			p.spread(of.walk.Next())
		}
	}
	return worked
}

// Forget ends the probes that this member forwards for one that has left the group.
func (p *Probes) Forget(member int) {
	if p.byMember[member] != nil {
		p.departed = append(p.departed, member)
	}
}

func (p *Probes) endDeparted() (worked bool) {
	for ; len(p.departed) > 0 && p.env.Budget.Left(); worked = true {
		if routes := p.byMember[p.departed[0]]; routes.Empty() {
			delete(p.byMember, p.departed[0])
			p.departed = p.departed[1:]
		} else {
			p.endRoute(routes.Front().Value.from)
		}
	}
	return worked
}

// passBack takes an answer to a probe that this member has sent, and gives it to whoever asked.
func (p *Probes) passBack(serial uint64, finding grant.Finding) {
	switch r := p.bySerial[serial]; {
	case r == nil: // the try has ended
	case r.from.member == p.self:
		p.env.Host.Found(r.from.id, finding)
	case p.host.IsMember(r.from.member):
		p.send(r.from.member, message{topic: wire.TopicFinding, id: r.from.id, finding: finding})
	}
}
