package dmutex

import "context"

// Revoke ends the hold of name that has the token, with all its names, and returns nil once it is no longer valid.
// Readers may share a token, and then all are revoked. The member's other holds are untouched.
//
// The holder's own node ends the hold: its context ends, and its errors match ErrLost and ErrRevoked, before anybody
// else can enter. Its goroutine is not stopped, so the resource should check the Token. If that node does not answer,
// Revoke waits until its lease is over.
//
// If there is no such hold the error matches ErrNotHeld, so a late call never hits a conflicting successor. If members
// change during the call, that cannot be known, and Revoke returns nil. It waits and fails as Holders does, and after
// such a failure the hold may or may not have been revoked.
func (n *Node) Revoke(ctx context.Context, name string, token Token) error {
	if err := n.checkCall(name); err != nil {
		return err
	}
	return n.driver.Revoke(ctx, name, int64(token), "")
}
