package main

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCommandDiesWithRunThoughTheGuardDiedFirst(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p := c.shell("x", `echo $$ $(cat /proc/$PPID/task/*/children); exec sleep 60`)
	pids := p.pids()
	command, children := pids[0], pids[1:]
	require.Len(t, children, 2, "the command and the guard")
	for _, child := range children {
		if child != command {
			require.NoError(t, syscall.Kill(child, syscall.SIGKILL))
		}
	}
	require.True(t, alive(command))
	p.signal(syscall.SIGKILL)
	c.hold("x")
	assert.False(t, alive(command))
}
