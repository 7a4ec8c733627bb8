package dmutex

import (
	"errors"

	"github.com/godmutex/go-dmutex/internal/driver"
	"github.com/godmutex/go-dmutex/internal/membership"
)

// Errors may be wrapped with their details, so compare with [errors.Is].
var (
	// ErrBusy means that the lock was still in use when MaxWait ran out.
	ErrBusy = driver.ErrBusy

	// ErrLost means that the node's lease ended during a hold, or that the hold was revoked, so that somebody else may
	// have had the lock since. It does not mean that the work done under the hold was undone.
	ErrLost = driver.ErrLost

	// ErrRevoked means that a hold was ended by Node.Revoke or by its MaxHold. Such an error matches ErrLost too.
	ErrRevoked = driver.ErrRevoked

	// ErrNotHeld means that Node.Revoke found no valid hold of the name with that token.
	ErrNotHeld = driver.ErrNotHeld

	// ErrClosed means that the node is shutting down, or has done so.
	ErrClosed = driver.ErrClosed

	// ErrNoQuorum means that the node has no lease: it cannot reach the store, or has not yet been let back in.
	ErrNoQuorum = driver.ErrNoQuorum

	// ErrInvalidName means that a lock's name is empty or longer than 1 KiB.
	ErrInvalidName = errors.New("dmutex: invalid lock name")

	// ErrMismatch means that the live members have another Group, Algorithm or Election, or voters that are neither Voters
	// nor FormerVoters. Beside a member of the first release, Lease and Voters must be the same too.
	ErrMismatch = membership.ErrMismatch
)

var (
	errWitness = errors.New("dmutex: a witness takes no locks: use a node whose Config.Witness is false")
	errNilFunc = errors.New("dmutex: the function to run under the lock is nil")
)
