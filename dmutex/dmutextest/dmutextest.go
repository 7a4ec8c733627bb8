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

// Isolate cuts the node off from its store until heal is called, and returns once its holds are lost. Meanwhile the node
// has no quorum: Node.Err is ErrNoQuorum, Lock waits, and MaxWait fails. The other members take it for dead, and get its
// locks after about one Lease. If it is a voter it goes on voting, so they keep their own quorum.
//
// heal is safe to repeat. It does not wait for the node to join again, as the node's next Lock does.
func Isolate(node *dmutex.Node) (heal func()) {
	return backdoor.Driver(node).Isolate(errors.New("the node was cut off by dmutextest.Isolate"))
}
