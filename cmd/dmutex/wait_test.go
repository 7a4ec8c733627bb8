//go:build unix

package main

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

func lastLine(o *output) string {
	lines := strings.Split(strings.TrimSpace(o.String()), "\n")
	return lines[len(lines)-1]
}

func TestRunThatTheVotersRefuseSaysWhyAndExits(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for want, env := range map[string][]string{
		"different secret":  {secretVariable + "=another secret, long enough"},
		"a shared secret":   {secretVariable + "="},
		"TLS certificates":  append(selfSigned(t), secretVariable+"="),
		`--group is "bank"`: {"DMUTEX_GROUP=bank"},
	} {
		p := prepare(t, slices.Concat(c.env, env), "run", "x", "--", "echo", "ran").start().exits(exitUsage)
		assert.Contains(t, lastLine(&p.stderr), want)
		assert.Empty(t, p.stdout.String())
	}
}

func TestRunGoesOnWhenAMinorityOfVotersRefusesIt(t *testing.T) {
	t.Parallel()
	voters := freePorts(t, "127.0.0.1", 3)
	stranger, err := transport.ListenTCP(voters[0], transport.TCPConfig{Secret: []byte(secret), Logger: zap.NewNop()})
	require.NoError(t, err)
	defer stranger.Close()
	p := prepare(t, nil, "run", "--listen", "127.0.0.1:0", "--group", "jobs", "--voters", strings.Join(voters, ","),
		"--lease", "100ms", "--wait", "1s", "x", "--", "true").start().exits(exitTimedOut)
	assert.Contains(t, p.stderr.String(), "a shared secret")
	assert.Contains(t, lastLine(&p.stderr), `could not reach the group for "x"`)
}

// restartWhileRunWaits has a run wait for a lock, and then replaces the only voter with one that has other settings.
func restartWhileRunWaits(t *testing.T, asClient bool, secretFile, newSecret string, change func(*dmutex.Config)) *process {
	addr := freePorts(t, "127.0.0.1", 1)[0]
	listenWith := func(secret string) func(*dmutex.Config) {
		return func(cfg *dmutex.Config) {
			require.NoError(t, cfg.Transport.Close())
			// A process that another test is starting has a copy of the port's last listener until it calls exec.
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				tcp, err := transport.ListenTCP(addr, transport.TCPConfig{Secret: []byte(secret), Logger: zap.NewNop()})
				require.NoError(c, err)
				cfg.Transport, cfg.Voters = tcp, []string{addr}
			}, patience, 5*time.Millisecond)
		}
	}
	c := newCluster(t, listenWith(secret))
	c.hold("x")
	if asClient {
		c.env = clientEnv(addr)
	}
	p := c.shell("x", "echo ran", "--secret-file", secretFile)
	p.stderr.await(t, "waiting for")
	p.signal(syscall.SIGSTOP) // or it might be the first member of the new group, and decide its algorithm
	c.crash()
	newCluster(t, listenWith(newSecret), change)
	p.signal(syscall.SIGCONT)
	return p
}

func TestGroupChangesWhileRunWaits(t *testing.T) {
	t.Parallel()
	t.Run("as a member", func(t *testing.T) {
		testGroupChanges(t, false, `--algorithm is "centralized" here and "maekawa" there`)
	})
	t.Run("as a client", func(t *testing.T) { testGroupChanges(t, true, `its --algorithm is "maekawa"`) })
}

func testGroupChanges(t *testing.T, asClient bool, otherAlgorithm string) {
	t.Parallel()
	const newSecret = "the secret that came later"
	t.Run("run follows its secret file", func(t *testing.T) {
		t.Parallel()
		file := writeFile(t, secret)
		p := restartWhileRunWaits(t, asClient, file, newSecret, func(*dmutex.Config) {
			require.NoError(t, os.WriteFile(file, []byte(newSecret), 0o600))
		})
		assert.Equal(t, "ran\n", p.exits(0).stdout.String())
	})
	t.Run("run exits if it is left with the old secret", func(t *testing.T) {
		t.Parallel()
		p := restartWhileRunWaits(t, asClient, writeFile(t, secret), newSecret, func(*dmutex.Config) {}).exits(exitUsage)
		assert.Contains(t, lastLine(&p.stderr), "different secret")
	})
	t.Run("run exits if the algorithm now differs", func(t *testing.T) {
		t.Parallel()
		p := restartWhileRunWaits(t, asClient, writeFile(t, secret), secret, func(cfg *dmutex.Config) { cfg.Algorithm = dmutex.Maekawa })
		assert.Contains(t, lastLine(&p.exits(exitUsage).stderr), otherAlgorithm)
	})
	t.Run("run exits if the group's name now differs", func(t *testing.T) {
		t.Parallel()
		p := restartWhileRunWaits(t, asClient, writeFile(t, secret), secret, func(cfg *dmutex.Config) { cfg.Group = "bank" })
		assert.Contains(t, lastLine(&p.exits(exitUsage).stderr), `--group is "jobs" here and "bank" there`)
	})
}

// fullPipe returns the end of a pipe at which every write blocks.
func fullPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	fd := int(writer.Fd())
	require.NoError(t, syscall.SetNonblock(fd, true))
	for err == nil {
		_, err = syscall.Write(fd, make([]byte, 4096))
	}
	require.ErrorIs(t, err, syscall.EAGAIN)
	require.NoError(t, syscall.SetNonblock(fd, false))
	return writer
}

func TestALossDuringMinHoldEndsRunEvenIfNobodyReadsItsErrors(t *testing.T) {
	t.Parallel()
	c, link := newCuttableCluster(t)
	p := prepare(t, c.env, "run", "--min-hold", "1h", "x", "--", "sh", "-c", "echo $$; exit 3")
	p.Stderr = fullPipe(t)
	command := p.start().pids()[0]
	require.Eventually(t, func() bool { return !alive(command) }, patience, 5*time.Millisecond)
	link.cut.Store(true)
	p.exits(3)
}

func TestMinHold(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	t.Run("keeps a later host from running the job again", func(t *testing.T) {
		c := c.in(t)
		first := c.shell("cron", "echo $$; exit 3", "--wait", "0", "--min-hold", "1h")
		command := first.pids()[0]
		require.Eventually(t, func() bool { return !alive(command) }, patience, 5*time.Millisecond)
		second := c.shell("cron", "echo again", "--wait", "0", "--min-hold", "1h").exits(exitTimedOut)
		assert.Contains(t, lastLine(&second.stderr), "which is in use")

		first.signal(syscall.SIGTERM)
		first.exits(3)
		c.hold("cron", dmutex.MaxWait(0))
	})
	t.Run("ends by itself", func(t *testing.T) {
		began := time.Now()
		prepare(t, append(c.env, "DMUTEX_MIN_HOLD=500ms"), "run", "x", "--", "true").start().exits(0)
		assert.GreaterOrEqual(t, time.Since(began), 500*time.Millisecond)
	})
	t.Run("does not outlast a command that was asked to stop", func(t *testing.T) {
		p := c.in(t).shell("x", "echo started; exec sleep 60", "--min-hold", "1h")
		p.stdout.await(t, "started")
		p.signal(syscall.SIGTERM)
		p.exits(143)
	})
}
