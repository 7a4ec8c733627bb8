package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// onTerminal runs a script in a shell with a terminal of its own, where $0 is dmutex. It returns the keyboard.
func onTerminal(t *testing.T, c *cluster, script string) (*process, io.Writer) {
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

	p := prepare(t, c.env, "-c", script, "")
	p.Args[0], p.Args[3] = "sh", p.Path
	p.Path, err = exec.LookPath("sh")
	require.NoError(t, err)
	p.Stdin, p.Stdout, p.Stderr, p.SysProcAttr.Setctty = screen, screen, screen, true
	go func() {
		defer keyboard.Close()
		_, _ = io.Copy(&p.stdout, keyboard) // it ends with an error, when the last process has gone
	}()
	return p.start(), keyboard
}

func TestRunOnATerminal(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const ask = `"$0" run x -- sh -c 'echo first?; read a; echo "got $a"'`
	const askAgain = `; echo "status $?"; read b; echo "then $b"`
	for name, test := range map[string]struct {
		script   string
		dialogue []string // what to wait for and what to type, in turn
	}{
		"reads, and gives the terminal back": {ask + askAgain,
			[]string{"first?", "one\n", "got one", "two\n", "then two", ""}},
		"reads in a pipeline": {ask + " | cat" + askAgain,
			[]string{"first?", "one\n", "got one", "two\n", "then two", ""}},
		"Ctrl-C ends the command": {ask + askAgain,
			[]string{"first?", "\x03", "status 130", "two\n", "then two", ""}},
		"Ctrl-Z does not park the lock": {ask,
			[]string{"first?", "\x1a", "cannot be suspended", "one\n", "got one", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			p, keyboard := onTerminal(t, c, test.script)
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
