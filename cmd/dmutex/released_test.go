//go:build unix

package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/testing/release"
)

func TestStatusAndRevokeBesideAReleasedMember(t *testing.T) {
	t.Parallel()
	program, ctx := release.Build(t, release.Checkout(t), "./cmd/dmutex"), t.Context()
	c := newCluster(t, func(cfg *dmutex.Config) { cfg.Info = "http://here" })
	released := func(args ...string) *process {
		p := prepare(t, c.env, args...)
		p.Path = program
		return p.start()
	}
	oldAddr := freePorts(t, "127.0.0.1", 1)[0]
	old := released("run", "--listen", oldAddr, "theirs", "--", "sh", "-c", "echo $$; exec sleep 60")
	old.pids()

	// What needs no other member's help works at level 1.
	slot, err := c.node.Semaphore("api", 1).Acquire(ctx, dmutex.Note("call 1"))
	require.NoError(t, err)
	<-c.hold("expired", dmutex.MaxHold(1)).Context().Done()

	for _, addr := range []string{c.node.Addr(), oldAddr} {
		printed := released("status", addr).exits(0).stdout.String()
		assert.Regexp(t, `holds .* api\[slot 0\]\n.* holds .* theirs\n$`, printed)
		assert.NotContains(t, printed, "expired", "a lost hold would pass for a waiter")
		assert.Regexp(t, `^MEMBER.*\n.* holds .* theirs\n$`, c.start("status", "--lock", "theirs", addr).exits(0).stdout.String())
	}
	assert.Regexp(t, `api\[slot 0\] +call 1 +http://here\n.* lost .* expired .*\n.* holds .* theirs +- +-\n$`,
		c.start("status", c.node.Addr()).exits(0).stdout.String())

	upgrade := fmt.Sprintf("the members [%q] run a release that cannot", oldAddr)
	_, err = c.node.Holders(ctx, "theirs")
	assert.ErrorContains(t, err, upgrade)
	assert.ErrorContains(t, c.node.Revoke(ctx, "api[slot 0]", slot.Token()), upgrade)
	assert.Contains(t, c.start("revoke", "--token=1", c.node.Addr(), "x").exits(exitUnavailable).stderr.String(), upgrade)
	assert.Contains(t, c.start("revoke", "--token=1", oldAddr, "x").exits(exitUnavailable).stderr.String(), "upgrade it")

	// A watch says so once, and answers when the last released member has gone.
	var errs []error
	for holders, err := range c.node.Watch(ctx, "api[slot 0]") {
		if err == nil {
			assert.Equal(t, slot.Token(), holders[0].Token)
			break
		}
		errs = append(errs, err)
		require.NoError(t, old.Process.Kill())
	}
	require.Len(t, errs, 1)
	assert.ErrorContains(t, errs[0], upgrade)
}
