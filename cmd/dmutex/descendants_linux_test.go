package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scattered prints the IDs of three workers that only SIGKILL ends, and that a signal to the command's process group
// misses: one under timeout(1), one in a session of its own, and an orphan in another.
const scattered = `worker='trap "" TERM HUP INT; echo $$; exec sleep 60'
	{ timeout 1h sh -c "$worker" & setsid sh -c "$worker" & setsid -f sh -c "$worker"; wait; } |
		{ read a; read b; read c; echo $a $b $c; }`

// startScattered returns a run that holds name, and its workers.
func startScattered(t *testing.T, c *cluster, name string) (*process, []int) {
	p := c.shell(name, scattered)
	workers := p.pids()
	require.Len(t, workers, 3)
	for _, worker := range workers {
		require.True(t, alive(worker))
	}
	return p, workers
}

func TestNoDescendantRunsBesideTheSuccessor(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL} {
		t.Run("run is "+signal.String(), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			p, workers := startScattered(t, c, "x")
			require.NoError(t, syscall.Kill(-p.Process.Pid, signal))
			c.hold("x")
			assert.False(t, slices.ContainsFunc(workers, alive))
		})
	}
	t.Run("the lock is lost", func(t *testing.T) {
		t.Parallel()
		c, link := newCuttableCluster(t)
		p, workers := startScattered(t, c, "x")
		link.cut.Store(true)
		c.hold("x")
		assert.False(t, slices.ContainsFunc(workers, alive))
		assert.Contains(t, p.exits(exitLost).stderr.String(), `lost "x", and killed the command`)
	})
	t.Run("the supervisor is killed", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t)
		p, workers := startScattered(t, c, "x")
		require.NoError(t, syscall.Kill(supervisorOf(t, p), syscall.SIGKILL))
		c.hold("x")
		assert.False(t, slices.ContainsFunc(workers, alive))
		assert.Contains(t, p.exits(137).stderr.String(), "supervisor")
	})
}

func TestASupervisorThatIsNeverSentACommandEndsInSilence(t *testing.T) {
	t.Parallel()
	p := prepare(t, nil, supervisorCommand, "0") // its standard input is empty, like the connection to a run that was killed
	assert.Empty(t, p.start().exits(0).stderr.String())
}

func supervisorOf(t *testing.T, run *process) int {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", run.Process.Pid))
	require.NoError(t, err)
	for _, list := range lists {
		var child int
		content, _ := os.ReadFile(list) // the thread may have ended
		if _, err := fmt.Sscan(string(content), &child); err == nil {
			return child
		}
	}
	require.FailNow(t, "run has no child")
	return 0
}

func TestCommandDiesWhenRunAndItsSupervisorAreKilledTogether(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p := c.shell("x", `echo $$; exec sleep 60`)
	command, supervisor := p.pids()[0], supervisorOf(t, p)
	p.signal(syscall.SIGSTOP) // so that it cannot react
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGKILL))
	p.signal(syscall.SIGKILL)
	c.hold("x")
	assert.False(t, alive(command))
}

func TestWorkerInAnotherProcessGroupGetsTheSignal(t *testing.T) {
	t.Parallel()
	p := newCluster(t).shell("x", `setsid sh -c 'trap "echo cleaned; exit" TERM; echo ready; sleep 60 & wait'; echo done`)
	p.stdout.await(t, "ready")
	p.signal(syscall.SIGTERM)
	assert.Equal(t, "ready\ncleaned\n", p.exits(143).stdout.String())
}

func TestOnlyAnotherSessionOutlivesACommandThatEndsByItself(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	p := c.shell("x", `setsid sleep 60 >&- 2>&- & daemon=$!; timeout 1h sleep 60 & echo $daemon $!`)
	pids := p.pids()
	t.Cleanup(func() { _ = syscall.Kill(pids[0], syscall.SIGKILL) })
	c.hold("x")
	assert.False(t, alive(pids[1]))
	p.exits(0)
	assert.True(t, alive(pids[0]))
}

func TestRunLeavesAloneAChildThatItInherited(t *testing.T) {
	t.Parallel()
	p := newCluster(t).script("sh", `sleep 60 >&- 2>&- & echo $!; exec "$0" run x -- sh -c 'kill -KILL $PPID; sleep 60'`).start()
	inherited := p.pids()[0]
	t.Cleanup(func() { _ = syscall.Kill(inherited, syscall.SIGKILL) })
	p.exits(137)
	assert.True(t, alive(inherited))
}

// startOtherUsersWorker runs the script under a run that, like one whose command uses sudo, may not signal a worker of
// another user. The script starts that worker with $worker.
func startOtherUsersWorker(t *testing.T, c *cluster, script string) (p *process, worker int) {
	if _, err := exec.LookPath("setpriv"); err != nil || os.Getuid() != 0 {
		t.Skip("it needs root and setpriv(1)")
	}
	p = c.script("sh", `exec setpriv --bounding-set=-kill --inh-caps=-kill "$0" run x -- sh -c "$script"`)
	p.Env = append(p.Env, "script="+script, "worker=setpriv --reuid=65534 sh -c", "body=echo $$; exec sleep 60")
	worker = p.start().pids()[0]
	t.Cleanup(func() {
		if t.Failed() {
			_ = syscall.Kill(worker, syscall.SIGKILL)
		}
	})
	return p, worker
}

func TestWorkerOfAnotherUser(t *testing.T) {
	t.Parallel()
	const complaint = `cannot kill process %d ("sleep"), which belongs to another user`
	t.Run("keeps the lock until it ends", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t)
		p, worker := startOtherUsersWorker(t, c, `$worker "$body" &`)
		p.stderr.await(t, fmt.Sprintf(complaint, worker))
		c.shell("x", "true", "--wait=0").exits(exitTimedOut)
		require.NoError(t, syscall.Kill(worker, syscall.SIGKILL))
		assert.NotContains(t, p.exits(0).stderr.String(), "killed")
	})
	t.Run("is not said to be killed after a loss", func(t *testing.T) {
		t.Parallel()
		c, link := newCuttableCluster(t)
		p, worker := startOtherUsersWorker(t, c, `$worker "$body"; echo done`)
		link.cut.Store(true)
		p.stderr.await(t, fmt.Sprintf(complaint, worker))
		require.NoError(t, syscall.Kill(worker, syscall.SIGKILL))
		assert.Contains(t, p.exits(exitLost).stderr.String(), `lost "x", and could not kill all of the command`)
	})
	t.Run("is named when run is killed", func(t *testing.T) {
		t.Parallel()
		p, worker := startOtherUsersWorker(t, newCluster(t), `$worker "$body"; echo done`)
		p.signal(syscall.SIGKILL)
		p.stderr.await(t, fmt.Sprintf("cannot kill process %d", worker))
		require.NoError(t, syscall.Kill(worker, syscall.SIGKILL))
	})
}
