//go:build !unix

package stage

import (
	"os"
	"syscall"
)

// CanPause is whether Process.Pause works on this system.
const CanPause = false

var (
	pauseSignal, wakeSignal os.Signal
	attributes              syscall.SysProcAttr
)
