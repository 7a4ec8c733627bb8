//go:build unix

package main

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/testing/release"
)

// A cell is a group of `dmutex serve` processes, which a test changes as docs/operations.md says.
type cell struct {
	t       *testing.T
	env     []string // of each process that starts from now on
	servers map[string]*process
}

func newCell(t *testing.T, voters ...string) *cell {
	c := &cell{t: t, servers: map[string]*process{}}
	c.set("GROUP=jobs", "LISTEN=127.0.0.1:0", "LEASE="+lease.String(), "VOTERS="+strings.Join(voters, ","))
	return c
}

// set takes variables without their prefix. The last value of each counts.
func (c *cell) set(settings ...string) {
	for _, setting := range settings {
		c.env = append(slices.Clip(c.env), "DMUTEX_"+setting)
	}
}

func (c *cell) prepare(args ...string) *process { return prepare(c.t, c.env, args...) }

// serve starts servers at once, in the place of any that run, and waits until they are ready.
func (c *cell) serve(addrs ...string) {
	for _, addr := range addrs {
		c.stop(addr)
		c.servers[addr] = c.prepare("serve", "--listen", addr).start()
	}
	for _, addr := range addrs {
		c.servers[addr].stderr.await(c.t, "info ready")
	}
}

func (c *cell) stop(addr string) {
	if server := c.servers[addr]; server != nil {
		server.signal(syscall.SIGTERM)
		server.exits(0)
		delete(c.servers, addr)
	}
}

func (c *cell) awaitStatus(addr, pattern string) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(collect *assert.CollectT) {
		p := c.prepare("status", addr).start()
		<-p.done
		assert.Regexp(collect, pattern, p.stdout.String())
	}, patience, lease/10)
}

// refusal returns the last words of a process that must exit over its settings.
func (c *cell) refusal(args ...string) string {
	c.t.Helper()
	return lastLine(&c.prepare(args...).start().exits(exitUsage).stderr)
}

func TestAVoterAndTheLeaseAreChangedWhileARunKeepsItsLock(t *testing.T) {
	t.Parallel()
	addrs := freePorts(t, "127.0.0.1", 4)
	a, b, leaving, coming := addrs[0], addrs[1], addrs[2], addrs[3]
	old, changed := strings.Join(addrs[:3], ","), strings.Join([]string{a, b, coming}, ",")
	c := newCell(t, old)
	c.serve(a, b, leaving)
	holder := c.prepare("run", "kept", "--", "sh", "-c", "echo started; exec sleep 600").start()
	holder.stdout.await(t, "started")

	assert.Contains(t, c.refusal("serve", "--listen", coming, "--voters", changed), "also give that list as --former-voters")

	c.set("VOTERS="+changed, "FORMER_VOTERS="+strings.ToUpper(fmt.Sprintf(" %s, %s %s,", leaving, b, a)))
	for _, addr := range []string{coming, leaving, a} {
		c.serve(addr)
	}
	c.awaitStatus(a, fmt.Sprintf("%s +yes\nThe voters are being changed to %s, %s, %s\nThat waits for %s to run with both lists\n",
		leaving, a, b, coming, b))
	assert.Contains(t, c.prepare("status", "--json", coming).start().exits(0).stdout.String(),
		fmt.Sprintf(`"VoterChange":{"To":[%q,%q,%q]`, a, b, coming))
	c.prepare("run", "x", "--", "true").start().exits(0)

	c.serve(b)
	c.awaitStatus(a, fmt.Sprintf("ANSWERS\n%s +yes\n%s +yes\n%s +yes\n\n", a, b, coming))
	c.stop(leaving)
	c.set("FORMER_VOTERS=")
	for _, addr := range []string{a, b, coming} {
		c.serve(addr)
	}
	assert.Contains(t, c.refusal("run", "--voters", old, "x", "--", "true"), "use the group's list")

	c.set("LEASE=" + (lease + time.Second).String())
	c.serve(b)
	c.servers[b].stderr.await(t, "lease differs")

	c.servers[a].signal(syscall.SIGKILL)
	c.prepare("run", "x", "--", "true").start().exits(0)
	holder.signal(syscall.SIGTERM)
	assert.NotContains(t, holder.exits(exitSignal+int(syscall.SIGTERM)).stderr.String(), "lost")
	assert.Equal(t, 1, strings.Count(c.servers[b].stderr.String(), "lease differs"))
}

func TestAWaitingRunExitsIfTheGroupStartsAfreshWithOtherVoters(t *testing.T) {
	t.Parallel()
	addrs := freePorts(t, "127.0.0.1", 2)
	c := newCell(t, addrs[0])
	c.serve(addrs[0])
	c.prepare("run", "x", "--", "sh", "-c", "echo started; exec sleep 600").start().stdout.await(t, "started")
	waiter := c.prepare("run", "x", "--", "true").start()
	waiter.stderr.await(t, "waiting for")

	c.stop(addrs[0])
	c.set("VOTERS=" + strings.Join(addrs, ","))
	c.serve(addrs...)
	assert.Regexp(t, "the group has changed.*--voters is", lastLine(&waiter.exits(exitUsage).stderr))
}

func TestNeitherLeaseNorVotersChangeWhileAReleasedProcessRuns(t *testing.T) {
	t.Parallel()
	program := release.Build(t, release.Checkout(t), "./cmd/dmutex")
	for role, args := range map[string]func(voter string) []string{
		"witness": func(voter string) []string { return []string{"serve", "--listen", voter} },
		"member":  func(string) []string { return []string{"run", "kept", "--", "sleep", "600"} },
	} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			addrs := freePorts(t, "127.0.0.1", 4)
			old := strings.Join(addrs[:3], ",")
			c := newCell(t, old)
			released := c.prepare(args(addrs[2])...)
			released.Path = program
			released.start()
			if role == "witness" {
				c.serve(addrs[:2]...)
			} else {
				c.serve(addrs[:3]...)
				c.awaitStatus(addrs[0], "holds .* kept\n")
			}

			c.stop(addrs[0])
			for setting, flags := range map[string][]string{
				"--lease is":  {"--lease", "3s"},
				"--voters is": {"--voters", strings.Join(addrs, ","), "--former-voters", old},
			} {
				for _, command := range [][]string{{"serve", "--listen", addrs[0]}, {"run", "x", "--", "true"}} {
					said := c.refusal(slices.Insert(command, 1, flags...)...)
					assert.Contains(t, said, setting)
					assert.Contains(t, said, "upgrade every member")
				}
			}
			c.serve(addrs[0])
		})
	}
}

func TestAVoterUnderAnotherNameIsReportedWithTheFlag(t *testing.T) {
	t.Parallel()
	addr := freePorts(t, "127.0.0.1", 1)[0]
	_, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	said := newCell(t, "localhost:"+port).refusal("serve", "--clients", "--listen", addr)
	assert.Contains(t, said, "of --voters reaches this member")
	assert.NotContains(t, said, "Config.")
}
