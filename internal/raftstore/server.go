package raftstore

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/godmutex/go-dmutex/internal/address"
)

const (
	maxCallers    = 4096    // of each sort: reads, swaps and parked requests
	maxParkedSize = 4 << 20 // of their values

	maxParkedSearch = 256 // how many of the newest parked requests a follower looks through for the caller of a swap
)

// serving is a voter's unanswered requests.
type serving struct {
	reads         []read // awaiting confirmation that this is still the leader, oldest first
	lastRead      uint64 // the number of the latest confirmation that Raft was asked for
	confirmedRead uint64 // the number of the latest that it has given
	readAgain     bool   // Raft may never give those that it has been asked for

	swaps    map[uint64]proposedSwap // in the log, by token
	renewals map[string]renewalChain // by key

	// Clients that find no leader ask every voter. Each keeps the requests until the next copy is due, so that whoever
	// becomes able to serve does so at once.
	parked     []parkedRequest // oldest first; one that has expired is dropped when it is the oldest
	parkedSize int
}

// A caller is where a reply goes.
type caller struct {
	addr address.Address
	callerInfo
	token, asked uint64
}

type proposedSwap struct {
	caller
	index uint64 // in the log
	chain string // the key, if this is one of a renewalChain
}

// A read is a request that only needs a majority to confirm the leader.
type read struct {
	caller
	number uint64 // of the first confirmation that counts for it

	// index is the end of the log when the request came. The read waits for that entry, and not only for those that Raft
	// knows to be committed, because a follower may have acted on it already. See commitEarly.
	index uint64

	wantsRecords bool
}

type parkedRequest struct {
	request
	from  caller
	level int // of the caller
	until time.Duration
}

func (v *voter) canServe() bool {
	return v.established() && v.replica.state.open && (!v.stopping || v.retired)
}

func (v *voter) handleRequest(addr address.Address, m *message) {
	q := m.request
	from := caller{addr: addr, callerInfo: m.caller, token: q.token, asked: q.group}
	v.noteCaller(addr, m.level)
	if v.canServe() {
		v.serve(from, &q)
		return
	}
	if len(v.parked) < maxCallers && v.parkedSize+len(q.value) <= maxParkedSize {
		q.value = bytes.Clone(q.value)
		until := v.now + v.lease.RaftLongestResend()*9/8 + min(v.QueueDelay(), v.lease.Renewal())
		v.parked = append(v.parked, parkedRequest{request: q, from: from, level: m.level, until: until})
		v.parkedSize += len(q.value)
	}
	v.reply(from, v.rejection())
}

func (v *voter) serve(c caller, q *request) {
	if q.group == 0 && c.settings != v.own.hash() {
		if released := v.releasedProcesses(); released != nil {
			v.reply(c, reply{verdict: verdictReleased, blamed: released})
			return
		}
	}
	ours := q.group == v.replica.group
	switch {
	case len(v.reads) >= maxCallers || len(v.swaps) >= maxCallers:
		v.reply(c, reply{verdict: verdictBusy})
	case ours && q.isSwap():
		if _, proposed := v.swaps[q.token]; !proposed {
			v.proposeSwap(c, q)
		}
	default:
		// Even "this is another group" waits for a majority, or the last leader of a dead group could say it.
		if slices.ContainsFunc(v.reads, func(r read) bool { return r.token == c.token && r.asked == c.asked && r.addr.Equal(c.addr) }) {
			return // a slow leader gets many copies, and any heartbeat confirms the first
		}
		last, _ := v.replica.log.LastIndex()
		v.reads = append(v.reads, read{caller: c, number: v.lastRead + 1, index: last, wantsRecords: ours && q.op == opList})
		v.askForRead()
	}
}

func (v *voter) proposeSwap(c caller, q *request) {
	last, _ := v.replica.log.LastIndex()
	swap := proposedSwap{caller: c, index: last + 1}
	if q.renewal && v.chainRenewal(q, swap.index) {
		swap.chain = q.key
	}
	v.swaps[q.token] = swap
	if !v.propose(q) {
		v.finishSwap(swap, reply{verdict: verdictBusy})
	}
}

func (v *voter) finishSwap(swap proposedSwap, outcome reply) {
	delete(v.swaps, swap.token)
	v.unchainRenewal(swap, outcome.verdict)
	v.reply(swap.caller, outcome)
}

// askForRead has Raft confirm that this is still the leader. That answers every read so far.
func (v *voter) askForRead() {
	v.lastRead++
	v.readAgain = false
	v.drive(func(raw *raft.RawNode) { raw.ReadIndex(binary.LittleEndian.AppendUint64(nil, v.lastRead)) })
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

// serveParked goes newest first: of a member's attempts at one renewal, the latest buys it the longest lease. The
// earlier attempts lose their right to overlap, or their values would overwrite the latest.
func (v *voter) serveParked() {
	parked := v.parked
	v.parked, v.parkedSize = nil, 0
	served, renewed := make(map[uint64]bool, len(parked)), map[string]bool{}
	for _, p := range slices.Backward(parked) {
		if !served[p.token] && v.canServe() {
			p.renewal = p.renewal && !renewed[p.key]
			served[p.token], renewed[p.key] = true, true
			v.serve(p.from, &p.request)
		}
	}
}

// answerCallers replies to the requests that a run of the replica has completed.
func (v *voter) answerCallers(out *output) {
	for _, outcome := range out.swaps {
		if swap, ok := v.swaps[outcome.token]; ok {
			v.finishSwap(swap, outcome)
		} else if v.hasLeader() && !v.leading() {
			v.answerAsFollower(outcome)
		}
	}
	v.confirmedRead = max(v.confirmedRead, out.read)
	confirmed := 0
	for _, r := range v.reads {
		if r.number > v.confirmedRead || r.index > v.replica.state.index || !v.leading() {
			break
		}
		confirmed++
	}
	var listing []byte
	for _, c := range v.reads[:confirmed] {
		if !c.wantsRecords {
			v.reply(c.caller, reply{verdict: verdictProbed})
			continue
		}
		if listing == nil {
			v.scratch.Reset()
			encodeRecords(v.scratch, v.replica.state.records)
			listing = v.scratch.Record()
		}
		v.reply(c.caller, reply{verdict: verdictDone, listing: listing})
	}
	v.reads = slices.Delete(v.reads, 0, confirmed)
}

// answerAsFollower passes on the outcome of a swap that this follower has applied, if it knows who waits for it: its own
// process, or one that has found the leader slow and asked every voter. The leader's reply would say the same, up to one
// round trip later.
func (v *voter) answerAsFollower(outcome reply) {
	outcome.follower = true
	if v.awaited(outcome.token) {
		v.reply(caller{addr: v.self, token: outcome.token, asked: v.replica.group}, outcome)
		return
	}
	for _, p := range v.parked[max(len(v.parked)-maxParkedSearch, 0):] {
		// A level 1 caller would take this voter for the leader.
		if p.token == outcome.token && p.isSwap() && p.group == v.replica.group && p.level >= 2 {
			v.reply(p.from, outcome)
			return
		}
	}
}

// dismissCallers tells those who wait for a leader that has stepped down to ask elsewhere.
func (v *voter) dismissCallers() {
	for _, c := range v.reads {
		v.reply(c.caller, reply{verdict: verdictNoLeader})
	}
	for _, token := range slices.Sorted(maps.Keys(v.swaps)) {
		v.reply(v.swaps[token].caller, reply{verdict: verdictNoLeader})
	}
	v.reads, v.readAgain = nil, false
	clear(v.swaps)
	clear(v.renewals)
}

// rejection says why this voter cannot serve.
func (v *voter) rejection() reply {
	if v.established() && !v.replica.state.open {
		return reply{verdict: verdictOpening}
	}
	if v.hasLeader() || slices.ContainsFunc(v.peers, func(p *peer) bool { return v.answered(p) && p.answer.hasLeader }) {
		return reply{verdict: verdictFollower}
	}
	silent := filter(v.withoutSelf(v.participants()), func(addr address.Address) bool { return !v.answered(v.peer(addr)) })
	p := reply{verdict: verdictNoLeader, silent: slotsOf(v.own.voters, silent.Contains), blamed: silent[:min(len(silent), maxRoster)]}
	if v.replica == nil || v.joiners != nil {
		p.verdict = verdictUnfounded
	}
	return p
}

func (v *voter) reply(to caller, p reply) {
	p.token, p.asked, p.departed, p.deserted = to.token, to.asked, v.departedSlots(), !v.retired && v.deserted()
	if p.verdict.served() {
		s := v.replica.state
		p.group, p.index, p.leaseCap = v.replica.group, s.index, max(s.roster.longestLease(), v.pace.Duration())
		if v.leading() && v.own.level >= 2 {
			p.change = v.change()
		}
	}
	list := v.inForce
	if p.verdict.served() {
		list = v.replica.state.list
	}
	if to.list != hashList(list) || p.verdict.served() && to.asked != p.group {
		p.list = list
	}
	v.send(to.addr, &message{kind: kindReply, reply: p})
}
