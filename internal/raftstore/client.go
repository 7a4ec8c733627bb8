package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
)

const maxCalls = 4096

var (
	errTooManyCalls = fmt.Errorf("the embedded store already has %d calls from this member in progress", maxCalls)
	errFull         = fmt.Errorf("the embedded store is full: its records may take %d KiB", maxStoreSize>>10)
	errForgotten    = errors.New("the embedded store cannot tell whether the write happened: it took too long")
)

// A client sends a call to the leader that served the last one. If that fails, it asks them all until one serves.
type client struct {
	*host
	calls []*call       // oldest first; all are meant for group
	due   time.Duration // the earliest resend or timeout
	pace  timing.Lease  // the lesser of the member's Lease and the store's cap
	took  time.Duration // from the launch of the latest call that was served to its reply

	leader   address.List // the leader that served last; empty if all are to be asked
	list     address.List // the voters that group has in force
	change   Change       // as the leader last reported it
	rumoured address.List // another list that a voter says is in force
	released address.List // level 1 processes that keep this one out

	changeIndex uint64 // of the reply that reported change

	departed slotSet // according to level 1 voters
	deserted bool    // according to level 2 voters

	group     uint64        // zero until one has served
	index     uint64        // the highest that group has reported
	indexedAt time.Duration // when it last did
}

type call struct {
	request
	id                 uint64
	anchored           bool // until it is, a swap goes out as a probe
	askedAll           bool
	launchedAt         time.Duration
	expiresAt, retryAt time.Duration
	pause              time.Duration

	heard     address.List // voters that have declined it
	rejection verdict
	blamed    address.List // according to the rejection
}

// knownVoters returns every address at which a leader may be. A member that has not been restarted since the voters were
// changed may know none of the present ones from its own settings.
func (c *client) knownVoters() address.List {
	if len(c.list) == 0 {
		return c.own.all()
	}
	return union(c.own.voters, c.own.former, c.list, c.change.To, c.rumoured)
}

// isDeserted reports whether so many voters have said goodbye that the store cannot answer.
func (c *client) isDeserted() bool { return c.deserted || 2*c.departed.count() >= len(c.own.voters) }

func (c *client) start(in storecall.Call) {
	// Even a leader's call waits for a processor at a follower and then at home. If those waits are long, a fixed timeout
	// would throw away every answer.
	timeout := min(in.Timeout, never/4)
	k := &call{id: in.ID, expiresAt: c.now + timeout + min(2*c.QueueDelay(), timeout)}
	k.request = request{op: opList, token: c.Rand.Uint64()}
	if !in.IsList() {
		if err := checkRecord(in.Key, in.Value); err != nil {
			c.Done(storecall.Result{ID: in.ID, Err: fmt.Errorf("the embedded store refuses %w", err)})
			return
		}
		k.op, k.key, k.old, k.value = opPut, in.Key, in.Old, bytes.Clone(in.Value)
		k.renewal = in.Renewal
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
	if !k.anchored && c.group != 0 && c.now-c.indexedAt <= c.pace.RaftAnchorValidity() {
		k.anchor, k.anchored = c.index, true
	}
	k.launchedAt, k.pause, k.heard, k.rejection = c.now, 0, nil, 0
	c.ask(k)
}

func (c *client) ask(k *call) {
	m := message{kind: kindRequest, request: k.request, caller: callerInfo{settings: c.own.hash(), list: hashList(c.list)}}
	m.request.group = c.group
	if k.isSwap() && !k.anchored {
		m.request.op = opProbe
	}
	if k.askedAll = len(c.leader) == 0; k.askedAll {
		c.multicast(c.knownVoters(), &m)
	} else {
		c.multicast(c.leader, &m)
	}
	k.pause = nextPause(c.pace, k.pause)
	if k.op == opList {
		// Each repeat is answered with all the records, so a listing gets the time that calls take on these links.
		k.pause = max(k.pause, min(c.took*3/2, c.pace.RaftLongestResend()))
	}
	k.retryAt = c.now + k.pause
}

func (c *client) askAll(k *call) {
	c.leader = nil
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

func (c *client) handleReply(from address.Address, level int, p *reply) error {
	at := slices.IndexFunc(c.calls, func(k *call) bool { return k.token == p.token })
	// A reply counts only if its request was sent while the client was in its present group. Another group that served
	// such a request did so later, and is therefore the newer.
	if p.asked != c.group {
		return nil
	}
	if at < 0 {
		// A follower may answer a swap first, but only the leader's reply says where to send the next call, and how far
		// a change of voters has come.
		if p.verdict.served() && p.group == c.group && !p.follower && !from.Equal(c.self) {
			c.noteChange(p)
			if len(c.leader) == 0 {
				c.leader = address.List{from}
			}
		}
		return nil
	}
	defer c.reschedule()
	k := c.calls[at]
	if !p.verdict.served() {
		c.handleRejection(from, level, k, p)
		return nil
	}
	// Another group must have a list that this member knows. Otherwise it only happens to have the same name.
	if p.group != c.group && !c.own.accepts(p.list) && (len(c.list) == 0 || !sameList(c.list, p.list)) {
		k.rejection, k.blamed = verdictOtherVoters, p.list
		return nil
	}
	c.took = c.now - k.launchedAt
	c.noteService(from, level, p)
	if p.group != c.group {
		c.changeGroup(p)
		return nil
	}
	c.index = max(c.index, p.index)

	result := storecall.Result{ID: k.id, Version: p.version, LeaseCap: p.leaseCap}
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

// noteService takes what a served reply says about the store.
func (c *client) noteService(from address.Address, level int, p *reply) {
	c.indexedAt, c.pace = c.now, min(c.lease, timing.Lease(p.leaseCap))
	c.departed, c.deserted, c.released = 0, p.deserted, nil
	if level < 2 {
		c.departed = p.departed
	}
	fromLeader := !p.follower && (!from.Equal(c.self) || c.leads())
	if fromLeader && (len(c.leader) == 0 || !c.leader[0].Equal(from)) {
		c.leader = address.List{from}
	}
	if len(p.list) > 0 && (p.group != c.group || p.index >= c.index) {
		c.list = p.list
	}
	if fromLeader {
		c.noteChange(p)
	}
}

// noteChange takes a leader's account of the change of voters, unless a later one has come.
func (c *client) noteChange(p *reply) {
	if p.group != c.group || p.index >= c.changeIndex {
		c.change, c.changeIndex, c.rumoured = p.change, p.index, nil
	}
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

func (c *client) handleRejection(from address.Address, level int, k *call, p *reply) {
	c.departed &^= slotsOf(c.own.voters, from.Equal)
	c.noteDepartures(level, p.departed, p.deserted)
	if len(p.list) > 0 && !c.own.accepts(p.list) {
		c.rumoured = p.list
	}
	if p.verdict == verdictReleased {
		c.released = p.blamed
	}
	// One voter's "ask the leader" does not displace another's reason. Anything else is more recent.
	if p.verdict != verdictFollower || k.rejection < verdictBusy {
		k.rejection, k.blamed = p.verdict, p.blamed
	}
	if !k.heard.Contains(from) && len(k.heard) < maxPeers {
		k.heard = append(k.heard, from)
	}
	if !k.askedAll && p.verdict != verdictBusy {
		k.pause = 0
		c.askAll(k)
	}
}

func (c *client) noteDepartures(level int, departed slotSet, deserted bool) {
	if level < 2 {
		c.departed |= departed
	}
	c.deserted = c.deserted || deserted
}

func (c *client) handleGoodbye(from address.Address, level int, g *goodbye) {
	if c.group == 0 {
		return // no voter has served this process, so the goodbye may be meant for an earlier one at its address
	}
	c.noteDepartures(level, g.departed, g.deserted)
	c.suspect(from)
}

// suspect is told that the voter at addr has probably stopped. Calls that went to it are sent to every voter.
func (c *client) suspect(addr address.Address) {
	if !c.leader.Contains(addr) {
		return
	}
	c.leader = nil
	for _, k := range c.calls {
		c.launch(k)
	}
	c.reschedule()
}

func (c *client) timeoutError(k *call) error {
	asked := c.list
	if len(asked) == 0 {
		asked = c.own.all()
	}
	why := "has no leader that reaches a majority of its voters"
	silent := filter(asked, func(addr address.Address) bool { return !k.heard.Contains(addr) })
	switch k.rejection {
	case verdictOpening:
		return errors.New("the embedded store is new, and is waiting out its first lease")
	case verdictBusy:
		return errors.New("the embedded store's leader has too many calls in progress")
	case verdictReleased:
		return fmt.Errorf("the embedded store takes no other lease or voters while an older release runs at %s", describe(k.blamed))
	case verdictOtherVoters:
		return fmt.Errorf("the embedded store that answers has other voters: %s", describe(k.blamed))
	case verdictUnfounded:
		why, silent = "is waiting to be founded, which takes every voter", k.blamed
	case verdictNoLeader:
		why = "has no leader, which takes a majority of its voters"
		if k.blamed != nil {
			silent = k.blamed
		}
	}
	if silent == nil {
		return errors.New("the embedded store " + why)
	}
	return fmt.Errorf("the embedded store %s: no answer from %s", why, describe(silent))
}
