//go:build unix

package chaos

import (
	"errors"
	"os"
	"runtime"
	"syscall"
)

// setnsTraps are the numbers of setns(2). Package syscall lacks it on amd64, and a test's one call is no reason for the
// library to require golang.org/x/sys.
var setnsTraps = map[string]uintptr{"linux/amd64": 308, "linux/arm64": 268}

// inNamespace calls open in a network namespace that "ip netns" has made. A socket stays in the namespace in which it was
// opened, whichever thread uses it later.
func inNamespace[Socket any](name string, open func() (Socket, error)) (none Socket, _ error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return none, err
	}
	defer home.Close()
	namespace, err := os.Open("/var/run/netns/" + name)
	if err != nil {
		return none, err
	}
	defer namespace.Close()

	if err := setns(namespace); err != nil {
		return none, err
	}
	defer func() {
		if err := setns(home); err != nil {
			panic(err) // any goroutine could get this thread next
		}
	}()
	return open()
}

func setns(namespace *os.File) error {
	trap, known := setnsTraps[runtime.GOOS+"/"+runtime.GOARCH]
	if !known {
		return os.NewSyscallError("setns", errors.ErrUnsupported)
	}
	if _, _, errno := syscall.Syscall(trap, namespace.Fd(), 0, 0); errno != 0 {
		return os.NewSyscallError("setns", errno)
	}
	return nil
}
