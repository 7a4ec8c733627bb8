//go:build unix

package chaos

import (
	"time"
	_ "unsafe" // for go:linkname
)

// A Time is a reading of the machine's monotonic clock, and so means the same in every process.
type Time = time.Duration

// Now reads that clock. time.Now will not do: its monotonic part counts from the start of the process, and its wall
// part can be stepped.
func Now() Time { return Time(nanotime()) }

//go:linkname nanotime runtime.nanotime
func nanotime() int64
