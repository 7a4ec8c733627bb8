package main

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// onTerminal runs a script in a shell with a terminal of its own, where $0 is dmutex. It returns the keyboard.
func onTerminal(t *testing.T, c *cluster, shell, script string) (*process, io.Writer) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	ioctl := func(request uintptr) (value int32) {
		_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, keyboard.Fd(), request, uintptr(unsafe.Pointer(&value)))
		require.Zero(t, errno)
		return value
	}
	ioctl(syscall.TIOCSPTLCK)
	screen, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", ioctl(syscall.TIOCGPTN)), os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	defer screen.Close()

	p := c.in(t).script(shell, script)
	p.Stdin, p.Stdout, p.Stderr, p.SysProcAttr.Setctty = screen, screen, screen, true
	go func() {
		defer keyboard.Close()
		_, _ = io.Copy(&p.stdout, keyboard) // it ends with an error, when the last process has gone
	}()
	return p.start(), keyboard
}

// untilWatched waits for the supervisor to join the command's process group, which a test can outrun and a person cannot.
const untilWatched = `until read _ _ _ _ group _ < /proc/$PPID/stat; [ $group = $$ ]; do sleep 0.01; done; `

func TestRunOnATerminal(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const ask = `"$0" run x -- sh -c 'echo first?; read a; echo "got $a"'`
	const askAgain = `; echo "status $?"; read b; echo "then $b"`
	const askOnceWatched = `"$0" run x -- sh -c '` + untilWatched + `echo first?; read a'`
	unrunnable := writeFile(t, "\x00")
	require.NoError(t, os.Chmod(unrunnable, 0o700))
	for name, test := range map[string]struct {
		script   string
		dialogue []string // what to wait for and what to type, in turn
	}{
		"reads, and gives the terminal back": {ask + askAgain,
			[]string{"first?", "one\n", "got one", "two\n", "then two", ""}},
		"reads in a pipeline": {ask + " | cat" + askAgain,
			[]string{"first?", "one\n", "got one", "two\n", "then two", ""}},
		"Ctrl-C ends the command, and reaches the script's trap": {`trap "echo trapped" INT; ` + askOnceWatched + askAgain,
			[]string{"first?", "\x03", "trapped", "", "status 130", "two\n", "then two", ""}},
		"gives the terminal back when the command cannot start": {`"$0" run x -- ` + unrunnable + askAgain,
			[]string{"status 126", "two\n", "then two", ""}},
		"Ctrl-Z does not park the lock": {ask,
			[]string{"first?", "\x1a", "cannot be suspended", "one\n", "got one", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			p, keyboard := onTerminal(t, c, "sh", test.script)
			for i := 0; i < len(test.dialogue); i += 2 {
				p.stdout.await(t, test.dialogue[i])
				if keys := test.dialogue[i+1]; keys != "" {
					_, err := io.WriteString(keyboard, keys)
					require.NoError(t, err)
				}
			}
			p.exits(0)
		})
	}
}

func TestCtrlCStopsTheCallingScript(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, shell := range []string{"sh", "bash"} {
		for name, command := range map[string]string{
			"dies of it":           `echo started; exec sleep 60`,
			"cleans up first":      `trap "exit 130" INT; echo started; while :; do sleep 0.05; done`,
			"waits for timeout(1)": `timeout 1h sh -c "echo started; exec sleep 60"; echo done`,
		} {
			t.Run(shell+" with a command that "+name, func(t *testing.T) {
				p, keyboard := onTerminal(t, c, shell, `"$0" run x -- sh -c '`+untilWatched+command+`'; echo went on`)
				p.stdout.await(t, "started")
				_, err := io.WriteString(keyboard, "\x03")
				require.NoError(t, err)
				p.exits(bySignal)
				c.shell("x", "true").exits(0)
				assert.NotContains(t, p.stdout.String(), "went on")
			})
		}
	}
}

func TestSignalsThatRunForwardsInQuickSuccessionDoNotReachItsCaller(t *testing.T) {
	t.Parallel()
	// Run is stopped while the signals are sent, so that it forwards both before it hears back of the first.
	const command = untilWatched + `read _ _ _ run _ < /proc/$PPID/stat; trap int=1 INT; trap term=1 TERM; ` +
		`for s in STOP INT TERM CONT; do kill -$s $run; done; until [ "$int$term" = 11 ]; do sleep 0.01; done; exit 0`
	p, _ := onTerminal(t, newCluster(t), "sh", `trap "echo trapped" INT; "$0" run x -- sh -c '`+command+`'; echo "status $?"`)
	p.stdout.await(t, "status 0")
	assert.NotContains(t, p.exits(0).stdout.String(), "trapped")
}

func TestLossOnATerminalKillsEveryDescendant(t *testing.T) {
	t.Parallel()
	c, link := newCuttableCluster(t)
	p, keyboard := onTerminal(t, c, "sh", `"$0" run x -- sh -c '`+untilWatched+
		`setsid sleep 60 & echo $!; wait'; echo "status $?"; read b`)
	worker := p.pids()[0]
	link.cut.Store(true)
	c.hold("x")
	assert.False(t, alive(worker))
	p.stdout.await(t, "status 70")
	_, err := io.WriteString(keyboard, "\n")
	require.NoError(t, err)
	p.exits(0)
}
