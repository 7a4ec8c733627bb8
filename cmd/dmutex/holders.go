package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/status"
)

const (
	announceAfter   = 200 * time.Millisecond // a shorter wait is not worth a line
	statusTimeout   = 500 * time.Millisecond
	maxHoldersNamed = 3
)

// announceWait says that the node waits for the named lock, and says so again once it knows who holds it.
func announceWait(ctx context.Context, node *dmutex.Node, name string) {
	for delay := announceAfter; ; delay = min(2*delay, time.Minute) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		holders := describeHolders(ctx, node, name)
		if ctx.Err() == nil && (holders != "" || delay == announceAfter) {
			say("waiting for %q%s", name, holders)
		}
		if holders != "" {
			return
		}
	}
}

// describeHolders returns a clause such as ", held by web-1 (10.0.0.1:7000) for 3.2s", or "" if no holder is known.
func describeHolders(ctx context.Context, node *dmutex.Node, name string) string {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	group, _ := node.Status(ctx) // an incomplete answer may still name the holder
	at := slices.IndexFunc(group.Locks, func(l dmutex.LockStatus) bool { return l.Name == name })
	if at < 0 {
		return ""
	}
	memberNames := map[string]string{}
	for _, m := range group.Members {
		memberNames[m.Addr] = m.Name
	}
	var holders []string
	for _, h := range group.Locks[at].Holders {
		if h.Addr != node.Addr() {
			holders = append(holders, fmt.Sprintf("%s (%s) for %s", status.Text(memberNames[h.Addr]), h.Addr, status.Age(h.Age)))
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
