package raftstore

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
)

const (
	maxCallers    = 4096    // of each sort: reads, swaps and parked requests
	maxParkedSize = 4 << 20 // of their values
)

// serving is a voter's unanswered requests.
type serving struct {
	reads []caller          // awaiting confirmation that this is still the leader, oldest first
	swaps map[uint64]caller // in the log, by token

	// Clients that find no leader ask every voter. Each keeps the requests until the next copy is due, so that whoever
	// becomes able to serve does so at once.
	parked     []parkedRequest // oldest first
	parkedSize int
}

// A caller is where a reply goes.
type caller struct {
	address      string
	token, asked uint64
	list         bool
}

type parkedRequest struct {
	request
	from  string
	until time.Duration
}

func (v *voter) canServe() bool {
	return v.established() && v.replica.state.open && v.giveUpAt == never
}

func (v *voter) handleRequest(from string, slot int, q request) {
	if slot == noSlot {
		v.noteClient(from)
	}
	if v.canServe() {
		v.serve(from, &q)
		return
	}
	if len(v.parked) < maxCallers && v.parkedSize+len(q.value) <= maxParkedSize {
		q.value = bytes.Clone(q.value)
		v.parked = append(v.parked, parkedRequest{request: q, from: from, until: v.now + v.lease.RaftLongestResend()*9/8})
		v.parkedSize += len(q.value)
	}
	v.reply(caller{address: from, token: q.token, asked: q.group}, v.rejection())
}

func (v *voter) serve(from string, q *request) {
	c := caller{address: from, token: q.token, asked: q.group}
	ours := q.group == v.replica.group
	switch {
	case len(v.reads) >= maxCallers || len(v.swaps) >= maxCallers:
		v.reply(c, reply{verdict: verdictBusy})
	case ours && q.isSwap():
		if _, proposed := v.swaps[q.token]; proposed {
			return
		}
		v.swaps[q.token] = c
		if !v.propose(q) {
			delete(v.swaps, q.token)
			v.reply(c, reply{verdict: verdictBusy})
		}
	default:
		// Even "this is another group" waits for a majority, or the last leader of a dead group could say it.
		c.list = ours && q.op == opList
		if slices.Contains(v.reads, c) {
			return // the slower the leader, the more copies come; any heartbeat confirms the first
		}
		v.reads = append(v.reads, c)
		v.drive(func(raw *raft.RawNode) { raw.ReadIndex(nil) })
	}
}

func (v *voter) expireParked() {
	for len(v.parked) > 0 && v.parked[0].until <= v.now {
		v.parkedSize -= len(v.parked[0].value)
		v.parked[0] = parkedRequest{}
		if v.parked = v.parked[1:]; len(v.parked) == 0 {
			v.parked = nil
		}
	}
}

// serveParked goes newest first: of a member's attempts at one renewal, the latest buys it the longest lease.
func (v *voter) serveParked() {
	parked := v.parked
	v.parked, v.parkedSize = nil, 0
	served := make(map[uint64]bool, len(parked))
	for _, p := range slices.Backward(parked) {
		if !served[p.token] && v.canServe() {
			served[p.token] = true
			v.serve(p.from, &p.request)
		}
	}
}

// answerCallers replies to the requests that a run of the replica has completed.
func (v *voter) answerCallers(out *output) {
	for _, outcome := range out.swaps {
		if c, ok := v.swaps[outcome.token]; ok {
			delete(v.swaps, outcome.token)
			v.reply(c, outcome)
		} else if v.hasLeader() && !v.leading() && v.awaited(outcome.token) {
			// The leader's reply would say the same, up to one round trip later.
			v.reply(caller{address: v.Self, token: outcome.token, asked: v.replica.group}, outcome)
		}
	}
	confirmed := min(out.reads, len(v.reads))
	var listing []byte
	for _, c := range v.reads[:confirmed] {
		if !c.list {
			v.reply(c, reply{verdict: verdictProbed})
			continue
		}
		if listing == nil {
			v.scratch.Reset()
			encodeRecords(v.scratch, v.replica.state.records)
			listing = v.scratch.Record()
		}
		v.reply(c, reply{verdict: verdictDone, listing: listing})
	}
	v.reads = slices.Delete(v.reads, 0, confirmed)
}

// dismissCallers tells those who wait for a leader that has stepped down to ask elsewhere.
func (v *voter) dismissCallers() {
	for _, c := range v.reads {
		v.reply(c, reply{verdict: verdictNoLeader})
	}
	for _, token := range slices.Sorted(maps.Keys(v.swaps)) {
		v.reply(v.swaps[token], reply{verdict: verdictNoLeader})
	}
	v.reads = nil
	clear(v.swaps)
}

// rejection says why this voter cannot serve.
func (v *voter) rejection() reply {
	switch {
	case v.established() && !v.replica.state.open:
		return reply{verdict: verdictOpening}
	case v.hasLeader() || v.answering(func(a *answer) bool { return a.hasLeader }) != 0:
		return reply{verdict: verdictFollower}
	}
	silent := v.others() &^ v.answering(func(*answer) bool { return true })
	if v.replica == nil {
		return reply{verdict: verdictUnfounded, silent: silent}
	}
	return reply{verdict: verdictNoLeader, silent: silent}
}

func (v *voter) reply(to caller, p reply) {
	p.token, p.asked, p.departed = to.token, to.asked, v.departed
	if p.verdict.served() {
		p.group, p.index = v.replica.group, v.replica.state.index
	}
	v.send(to.address, &message{kind: kindReply, reply: p})
}
