// Package backdoor lets the module's other packages reach into a dmutex.Node without widening its API.
package backdoor

import "github.com/godmutex/go-dmutex/internal/driver"

// Driver returns the driver of a *dmutex.Node. Package dmutex sets it.
var Driver func(node any) *driver.Driver
