//go:build unix && (!linux || race)

package transport

import "syscall"

// Only Linux has stable raw system calls, and only these tell the race detector that a read follows a write.
var sysRead, sysWrite = syscall.Read, syscall.Write
