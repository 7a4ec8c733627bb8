//go:build unix

package chaos

import (
	"fmt"
	"slices"
	"time"
)

const (
	patience     = 90 * time.Second // bounds waits that end much sooner unless something is broken
	pollInterval = 25 * time.Millisecond
)

// await polls done, which runs under the lock.
func (g *Group) await(what string, done func() bool) {
	g.t.Helper()
	for deadline := Now() + patience; ; time.Sleep(pollInterval) {
		g.mu.Lock()
		ok := done()
		g.mu.Unlock()
		if ok {
			return
		}
		if g.t.Failed() {
			g.t.FailNow()
		}
		if Now() > deadline {
			g.note("gave up waiting for %s", what)
			g.t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// AwaitJoined waits until Join has returned in every member that has been started, and returns when it last did.
func (g *Group) AwaitJoined() (last Time) {
	g.t.Helper()
	for i, p := range g.processes {
		if p == nil {
			continue
		}
		g.await(fmt.Sprintf("member %d to join", i), func() bool {
			last = max(last, p.joinedAt)
			return p.joinedAt != 0
		})
	}
	return last
}

// AwaitHold waits for a hold that matches, and returns the first that does.
func (g *Group) AwaitHold(what string, matches func(Hold) bool) (found Hold) {
	g.t.Helper()
	g.await(what, func() bool {
		i := slices.IndexFunc(g.history, func(h *Hold) bool { return matches(*h) })
		if i >= 0 {
			found = *g.history[i]
		}
		return i >= 0
	})
	return found
}

// Keep has a member take a name for as long as it can, and returns when it has it.
func (g *Group) Keep(member int, name string) Hold {
	g.t.Helper()
	since := Now()
	g.Do(member, Task{Names: []string{name}, For: Forever, Add: 1})
	return g.AwaitHold(fmt.Sprintf("member %d to take %q", member, name), func(h Hold) bool {
		return h.Member == member && h.Names[0] == name && h.Asked > since && (h.Checked != 0 || h.Released)
	})
}

// Recheck waits until a hold passes a check that begins after this call, or is released, and returns it as it then is.
func (g *Group) Recheck(hold Hold) Hold {
	g.t.Helper()
	since := Now()
	return g.AwaitHold(fmt.Sprint("a check of ", hold), func(h Hold) bool {
		return h.Member == hold.Member && h.Asked == hold.Asked && (h.Checked > since || h.Released)
	})
}

// AwaitProgress waits until, under the load, every member has held every busy name anew, and somebody the long one. If
// the load has a semaphore, every member must also have been granted a slot.
func (g *Group) AwaitProgress() {
	g.t.Helper()
	since := Now()
	for i, p := range g.processes {
		for _, name := range busyNames {
			g.await(fmt.Sprintf("member %d to get %q", i, name), func() bool { return p.lastValid[name] > since })
		}
		if g.Revocations {
			g.await(fmt.Sprintf("member %d to get a slot", i), func() bool { return p.lastSlot > since })
		}
	}
	g.await(fmt.Sprintf("anybody to hold %q", longName), func() bool {
		return slices.ContainsFunc(g.processes, func(p *process) bool { return p.lastValid[longName] > since })
	})
}

// Usage measures a member.
func (g *Group) Usage(member int) (usage Usage) {
	g.t.Helper()
	p := g.processes[member]
	p.commands.send(command{Measure: true})
	g.await(fmt.Sprintf("member %d to measure itself", member), func() bool {
		answered := p.usage != nil
		if answered {
			usage, p.usage = *p.usage, nil
		}
		return answered
	})
	return usage
}
