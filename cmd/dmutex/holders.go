package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/status"
)

const (
	announceAfter   = 200 * time.Millisecond // a shorter wait is not worth a line
	statusTimeout   = 500 * time.Millisecond
	maxHoldersNamed = 3
)

// announceWait says that the node waits for its lock, and says so again once it knows who holds it.
func (r *runner) announceWait(ctx context.Context, node *dmutex.Node) {
	for delay := announceAfter; ; delay = min(2*delay, time.Minute) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		holders := r.describeHolders(ctx, node)
		if ctx.Err() == nil && (holders != "" || delay == announceAfter) {
			say("waiting for %q%s", r.name, holders)
		}
		if holders != "" {
			return
		}
	}
}

// describeHolders returns a clause such as ", held by web-1 (10.0.0.1:7000) for 3.2s", or "" if no holder is known.
func (r *runner) describeHolders(ctx context.Context, node *dmutex.Node) string {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	group, _ := node.Status(ctx) // an incomplete answer may still name the holder
	var claims []dmutex.Claim
	for _, lock := range group.Locks {
		if r.awaits(lock.Name) {
			claims = append(claims, lock.Holders...)
		}
	}
	memberNames := map[string]string{}
	for _, m := range group.Members {
		memberNames[m.Addr] = m.Name
	}
	var holders []string
	for _, h := range claims {
		if h.Addr != node.Addr() {
			holder := fmt.Sprintf("%s (%s) for %s", status.Text(memberNames[h.Addr]), h.Addr, status.Age(h.Age))
			holders = append(holders, holder+either(h.Note == "", "", fmt.Sprintf(" with the note %q", h.Note)))
		}
	}
	if len(holders) == 0 {
		return ""
	}
	if more := len(holders) - maxHoldersNamed; more > 0 {
		holders = append(holders[:maxHoldersNamed], fmt.Sprintf("and %d more", more))
	}
	return ", held by " + strings.Join(holders, ", ")
}

// awaits reports whether a lock is the one that run asks for, or one of its slots.
func (r *runner) awaits(lock string) bool {
	if r.limit == 0 {
		return lock == r.name
	}
	semaphore, slot, ok := names.ParseSlot(lock)
	return ok && semaphore == r.name && slot < r.limit
}
