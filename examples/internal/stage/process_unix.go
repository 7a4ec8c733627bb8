//go:build unix

package stage

import "syscall"

// CanPause is whether Process.Pause works on this system.
const CanPause = true

const pauseSignal, wakeSignal = syscall.SIGSTOP, syscall.SIGCONT

// A paused actor cannot notice that the director has died. But it is alone in a process group, and the system hangs up
// on a stopped group that loses its parent.
var attributes = syscall.SysProcAttr{Setpgid: true}
