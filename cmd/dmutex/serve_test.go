//go:build unix

package main

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWitnessesServeRunsWithVotersAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"::1", "localhost"} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			voters := freePorts(t, host, 3)
			env := append(selfSigned(t), "DMUTEX_GROUP=jobs", "DMUTEX_LEASE= 2 S")
			var witnesses []*process
			for _, voter := range voters {
				witnesses = append(witnesses,
					prepare(t, env, "serve", "--listen", voter, "--voters", strings.Join(voters, ",")).start())
			}
			for _, witness := range witnesses {
				witness.stderr.await(t, "info ready")
			}
			typed := strings.ToUpper(" " + voters[2] + " , " + voters[0] + ", " + voters[1] + ",")
			run := func() {
				prepare(t, env, "run", "--listen", net.JoinHostPort(host, "0"), "--voters", typed, "--algorithm", "MAEKAWA",
					"x", "--", "true").start().exits(0)
			}
			run()
			witnesses[0].signal(syscall.SIGTERM)
			witnesses[0].exits(0)
			run()

			assert.Regexp(t, `(?s)ANSWERS\n\S+ +NO\n\S+ +yes\n\S+ +yes\n`,
				prepare(t, env, "status", voters[1]).start().exits(0).stdout.String())
			foreign := prepare(t, append(env, selfSigned(t)...), "status", voters[1]).start().exits(exitUnavailable)
			assert.Contains(t, foreign.stderr.String(), "certificate")
			witnesses[1].stderr.await(t, "certificate")
		})
	}
}

func TestWitnessLogsAnOutageAndItsEndWithNamesAsText(t *testing.T) {
	t.Parallel()
	voters := freePorts(t, "127.0.0.1", 2)
	witness := func(addr string) *process {
		return prepare(t, nil, "serve", "--listen", addr, "--voters", strings.Join(voters, ","), "--lease", "1s",
			"--group", "<b>\nforged\x1b[2J\u009b\u202e.").start()
	}
	stays, leaves := witness(voters[0]), witness(voters[1])
	stays.stderr.await(t, "info ready")
	leaves.stderr.await(t, "info ready")
	leaves.signal(syscall.SIGKILL) // a voter that stops cleanly takes its vote with it
	leaves.exits(bySignal)
	stays.stderr.await(t, "error no quorum")
	witness(voters[1])
	assert.Eventually(t, func() bool {
		_, since, _ := strings.Cut(stays.stderr.String(), "error no quorum")
		return strings.Contains(since, "info ready")
	}, patience, lease/100)

	stays.signal(syscall.SIGTERM)
	logged := stays.exits(0).stderr.String()
	assert.Contains(t, logged, `<b>\nforged\u001b[2J\u009b\u202e.`)
	assert.Regexp(t, `^(dmutex: [ -~]+\n)+$`, logged)
}
