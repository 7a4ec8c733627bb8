package member

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/setting"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// A member that is not serving calls the roll of the voters. Nothing depends on the answers but what it tells its user:
// which voters are silent, and which settings differ.
type rollCall struct {
	answers []rollAnswer // by voter
	nextAt  time.Duration
	refusal error
	round   int // counts the rounds of questions
}

// rollRepeats is the number of rounds in which a mismatch must be seen before it refuses the member. One packet proves
// nothing: it may have reached the wrong process, or answer an earlier process at this address. The wait also gives a
// voter that agrees the time to answer.
const rollRepeats = 3

type rollAnswer struct {
	round       int  // in which it came; zero if there is no answer
	repeats     int  // the number of rounds in which the same process has given a mismatch
	reachedSelf bool // the question came back to this member
	at          time.Duration
	from        string
	established bool // the voter is part of a working group
	mismatch    error
}

type rollMessage struct {
	answer      bool
	entry       string // of the asker's Voters, to which it sent the question
	established bool
	identity    identity
}

func (m *Member) rollCallInterval() time.Duration {
	return timing.Lease(m.config.Engine.Lease).RollCall()
}

func (m *Member) rollCallDeadline() time.Duration {
	if m.raft == nil || m.phase != running || m.joined && (m.locks.view != nil || m.config.Witness) {
		return Never
	}
	return m.rollCall.nextAt
}

func (m *Member) voterIndex(addr string) int {
	return slices.IndexFunc(m.config.Voters, func(voter string) bool { return strings.EqualFold(voter, addr) })
}

func (m *Member) callRoll() {
	m.rollCall.nextAt = m.now.Mono + m.rollCallInterval()
	m.judgeRoll()
	m.rollCall.round++
	for _, voter := range m.config.Voters {
		if !strings.EqualFold(voter, m.config.Addr) {
			m.sendRoll(voter, rollMessage{entry: voter})
		}
	}
}

// judgeRoll decides who is wrong when settings differ. A working group is right. Without one, the majority is.
func (m *Member) judgeRoll() {
	var refusal error
	differing, outvoted, backed := 0, false, false
	for _, a := range m.rollCall.answers {
		switch {
		case a.mismatch == nil:
			backed = backed || a.established
		case !m.isRecent(a) || a.repeats < rollRepeats:
		case a.reachedSelf:
			m.rollCall.refusal = a.mismatch
		default:
			differing++
			refusal, outvoted = a.mismatch, outvoted || a.established || 2*differing >= len(m.config.Voters)
		}
	}
	if outvoted && !backed {
		m.rollCall.refusal = refusal
	}
}

func (m *Member) sendRoll(to string, msg rollMessage) {
	w := wire.NewWriter()
	w.Bool(msg.answer)
	w.String(msg.entry)
	w.Bool(m.joined || m.raft != nil && m.raft.Voting())
	m.identity.encode(w)
	m.send(to, wire.RollCall, w.Record())
}

func (m *Member) receiveRollCall(from string, body []byte) error {
	r := m.reader
	r.Reset(body)
	msg := rollMessage{answer: r.Bool(), entry: r.String(), established: r.Bool(), identity: decodeIdentity(r)}
	if r.Err() != nil {
		return r.Err()
	}
	mismatch := m.identity.mismatch(from, msg.identity)
	voter := m.voterIndex(msg.entry)
	switch {
	case !msg.answer && strings.EqualFold(from, m.config.Addr) && voter >= 0:
		m.noteRollAnswer(voter, rollAnswer{from: from, reachedSelf: true, mismatch: setting.Errorf(
			"dmutex: the entry %q of %s reaches this member, whose address is %q: list each voter exactly %s",
			msg.entry, setting.Voters, m.config.Addr,
			setting.Wording{Library: "as its Transport.Addr gives it", Command: "as in its --advertise or --listen"})})
	case !msg.answer:
		m.sendRoll(from, rollMessage{answer: true, entry: msg.entry})
		return mismatch
	case voter >= 0:
		m.noteRollAnswer(voter, rollAnswer{from: from, established: msg.established, mismatch: mismatch})
	}
	return nil
}

func (m *Member) noteRollAnswer(voter int, a rollAnswer) {
	last := m.rollCall.answers[voter]
	a.at, a.round, a.repeats = m.now.Mono, m.rollCall.round, 1
	if last.mismatch != nil && last.from == a.from && m.isRecent(last) {
		a.repeats = last.repeats + min(a.round-last.round, 1)
	}
	m.rollCall.answers[voter] = a
}

func (m *Member) isRecent(a rollAnswer) bool {
	return a.round > 0 && m.now.Mono-a.at <= timing.Lease(m.config.Engine.Lease).RollCallValidity()
}

// voterProblems describes the voters that do not answer as they should.
func (m *Member) voterProblems() (problems []string) {
	var silent []string
	for i, a := range m.rollCall.answers {
		switch voter := m.config.Voters[i]; {
		case strings.EqualFold(voter, m.config.Addr):
		case !m.isRecent(a):
			silent = append(silent, voter)
		case a.mismatch != nil:
			problems = append(problems, a.mismatch.Error())
		case !strings.EqualFold(a.from, voter):
			problems = append(problems, fmt.Sprintf("the voter listed as %q calls itself %q", voter, a.from))
		}
	}
	if silent != nil {
		problems = append(problems, fmt.Sprintf("voters %q did not answer", silent))
	}
	return problems
}
