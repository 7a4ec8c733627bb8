// Package dmutextest helps to test code that uses dmutex.
package dmutextest

import (
	"errors"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/backdoor"
)

// Expire ends the node's lease, as a long pause or a partition would, and returns once its holds are lost.
//
// The node joins again by itself. The other members get its locks when it has released the lost holds, or after one
// Lease if it has not.
func Expire(node *dmutex.Node) {
	backdoor.Driver(node).Expire(errors.New("the lease was ended by dmutextest.Expire"))
}
