package main

import (
	"context"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
)

const lockName = "leader"

// work runs in every process, until ctx ends. In one of them at a time it calls step over and over, and in the others
// it waits. A leader that loses the lock goes back to waiting.
//
// A leader may be paused between its check and its step, and so take that one step late. Whatever step changes should
// therefore refuse a token that is lower than one it has seen.
func work(ctx context.Context, node *dmutex.Node, step func(dmutex.Token)) error {
	return node.Lead(ctx, lockName, func(ctx context.Context, token dmutex.Token) error {
		for ctx.Err() == nil { // reads the clock, so it is right even just after a pause
			step(token)
			select {
			case <-ctx.Done():
			case <-time.After(100 * time.Millisecond):
			}
		}
		return ctx.Err()
	})
}
