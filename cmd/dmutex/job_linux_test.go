package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func childrenOf(t *testing.T, parent int) (pids []int) {
	paths, err := filepath.Glob("/proc/[0-9]*/status")
	require.NoError(t, err)
	for _, path := range paths {
		status, _ := os.ReadFile(path) // the process may have gone
		if strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(parent)+"\n") {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			require.NoError(t, err)
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestCommandDiesWithRunThoughTheGuardDiedFirst(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p := c.shell("x", `echo $$; exec sleep 60`)
	command := p.pids()[0]
	children := childrenOf(t, p.Process.Pid)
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
