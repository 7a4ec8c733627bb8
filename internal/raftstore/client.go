package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

const maxCalls = 4096

var (
	errTooManyCalls = fmt.Errorf("the embedded store already has %d calls from this member in progress", maxCalls)
	errFull         = fmt.Errorf("the embedded store is full: its records may take %d KiB", maxStoreSize>>10)
	errForgotten    = errors.New("the embedded store cannot tell whether the write happened: it took too long")
)

// A client sends a call to the voter that served the last one. If that fails, it asks them all until one serves.
type client struct {
	*host
	calls    []*call       // oldest first; all are meant for group
	due      time.Duration // the earliest resend or timeout
	leader   int           // a slot, or noSlot
	departed slotSet

	group     uint64        // zero until one has served
	index     uint64        // the highest that group has reported
	indexedAt time.Duration // when it last did
}

type call struct {
	request
	id                 uint64
	anchored           bool // until it is, a swap goes out as a probe
	askedAll           bool
	expiresAt, retryAt time.Duration
	pause              time.Duration

	heard     slotSet // voters that have declined it
	rejection verdict
	silent    slotSet // according to the rejection
}

func (c *client) start(in storecall.Call) {
	k := &call{id: in.ID, expiresAt: c.now + min(in.Timeout, never/2)}
	k.request = request{op: opList, token: c.Rand.Uint64()}
	if !in.IsList() {
		if err := checkRecord(in.Key, in.Value); err != nil {
			c.Done(storecall.Result{ID: in.ID, Err: fmt.Errorf("the embedded store refuses %w", err)})
			return
		}
		k.op, k.key, k.old, k.value = opPut, in.Key, in.Old, bytes.Clone(in.Value)
		if in.Value == nil {
			k.op = opDelete
		}
	}
	switch {
	case len(c.calls) >= maxCalls:
		c.Done(storecall.Result{ID: in.ID, Err: errTooManyCalls})
	case in.Timeout <= 0:
		c.Done(storecall.Result{ID: in.ID, Err: errors.New("a call to the embedded store was given no time")})
	default:
		c.calls = append(c.calls, k)
		c.launch(k)
		c.due = min(c.due, k.retryAt, k.expiresAt)
	}
}

// launch sends k as if for the first time.
func (c *client) launch(k *call) {
	if !k.anchored && c.group != 0 && c.now-c.indexedAt <= c.lease.RaftAnchorValidity() {
		k.anchor, k.anchored = c.index, true
	}
	k.pause, k.heard, k.rejection = 0, 0, 0
	c.ask(k)
}

func (c *client) ask(k *call) {
	m := message{kind: kindRequest, request: k.request}
	m.request.group = c.group
	if k.isSwap() && !k.anchored {
		m.request.op = opProbe
	}
	if k.askedAll = c.leader == noSlot; k.askedAll {
		c.multicast(c.everyone(), &m)
	} else {
		c.send(c.Voters[c.leader], &m)
	}
	k.pause = c.nextPause(k.pause)
	k.retryAt = c.now + k.pause
}

func (c *client) askAll(k *call) {
	c.leader = noSlot
	c.ask(k)
}

func (c *client) tick() {
	if c.now < c.due {
		return
	}
	c.calls = slices.DeleteFunc(c.calls, func(k *call) bool {
		if c.now >= k.expiresAt {
			c.Done(storecall.Result{ID: k.id, Err: c.timeoutError(k)})
			return true
		}
		if c.now >= k.retryAt {
			c.askAll(k)
		}
		return false
	})
	c.reschedule()
}

func (c *client) reschedule() {
	c.due = never
	for _, k := range c.calls {
		c.due = min(c.due, k.retryAt, k.expiresAt)
	}
}

// awaits reports whether the call with the given token has no result yet.
func (c *client) awaits(token uint64) bool {
	return slices.ContainsFunc(c.calls, func(k *call) bool { return k.token == token })
}

func (c *client) handleReply(slot int, p *reply) error {
	at := slices.IndexFunc(c.calls, func(k *call) bool { return k.token == p.token })
	// A reply counts only if its request was sent while the client was in its present group. Another group that served
	// such a request did so later, and is therefore the newer.
	if at < 0 || p.asked != c.group {
		return nil
	}
	defer c.reschedule()
	k := c.calls[at]
	if !p.verdict.served() {
		c.handleRejection(slot, k, p)
		return nil
	}
	c.departed, c.indexedAt = p.departed, c.now
	if slot != c.slot || c.leads() {
		c.leader = slot
	}
	if p.group != c.group {
		c.changeGroup(p)
		return nil
	}
	c.index = max(c.index, p.index)

	result := storecall.Result{ID: k.id, Version: p.version}
	switch p.verdict {
	case verdictProbed:
		if !k.anchored {
			c.launch(k)
		}
		return nil
	case verdictConflict:
		result.Err = store.ErrConflict
	case verdictForgotten:
		result.Err = errForgotten
	case verdictFull:
		result.Err = errFull
	default:
		if k.op == opList {
			c.reader.Reset(p.listing)
			if result.Records = decodeRecords(c.reader); c.reader.Err() != nil {
				return fmt.Errorf("embedded store: %w", c.reader.Err())
			}
		}
	}
	c.calls = slices.Delete(c.calls, at, at+1)
	c.Done(result)
	return nil
}

func (c *client) changeGroup(p *reply) {
	if c.group != 0 {
		for _, k := range c.calls {
			c.Done(storecall.Result{ID: k.id, Err: storecall.ErrReplaced})
		}
		c.calls = nil
	}
	c.group, c.index = p.group, p.index
	for _, k := range c.calls {
		c.launch(k)
	}
}

func (c *client) handleRejection(slot int, k *call, p *reply) {
	c.departed = c.departed&^only(slot) | p.departed
	// One voter's "ask the leader" does not displace another's reason. Anything else is more recent.
	if p.verdict != verdictFollower || k.rejection < verdictBusy {
		k.rejection, k.silent = p.verdict, p.silent
	}
	k.heard |= only(slot)
	if !k.askedAll && p.verdict != verdictBusy {
		k.pause = 0
		c.askAll(k)
	}
}

func (c *client) handleGoodbye(slot int, departed slotSet) {
	if c.group == 0 {
		return // no voter has served this process, so the goodbye may be meant for an earlier one at its address
	}
	c.departed |= departed
	if departed.has(slot) {
		c.suspect(slot)
	}
}

// suspect is told that the voter in slot has probably stopped. Calls that went to it are sent to every voter.
func (c *client) suspect(slot int) {
	if slot != c.leader {
		return
	}
	c.leader = noSlot
	for _, k := range c.calls {
		c.launch(k)
	}
	c.reschedule()
}

func (c *client) timeoutError(k *call) error {
	why, silent := "has no leader that reaches a majority of its voters", c.everyone()&^k.heard
	switch k.rejection {
	case verdictOpening:
		return errors.New("the embedded store is new, and is waiting out its first lease")
	case verdictBusy:
		return errors.New("the embedded store's leader has too many calls in progress")
	case verdictUnfounded:
		why, silent = "is waiting to be founded, which takes every voter", k.silent
	case verdictNoLeader:
		why = "has no leader, which takes a majority of its voters"
		if k.silent != 0 {
			silent = k.silent
		}
	}
	if silent == 0 {
		return errors.New("the embedded store " + why)
	}
	return fmt.Errorf("the embedded store %s: no answer from %s", why, c.addresses(silent))
}
