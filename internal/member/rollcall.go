package member

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/setting"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// rollRepeats is the number of rounds in which a mismatch must be seen before it refuses the member. One packet proves
// nothing: it may have reached the wrong process, or answer an earlier process at this address. The wait also gives a
// voter that agrees the time to answer.
const rollRepeats = 3

// maxReleasedAsked is how many level 1 members of the view a roll call asks. One answer is enough.
const maxReleasedAsked = 4

// A member that is not serving calls the roll of the voters, and of other processes that may be keeping it out. Safety
// does not depend on the answers. They only let it tell its user which voters are silent, and which settings differ.
type rollCall struct {
	pace    timing.Lease
	voters  address.List // of both of the member's lists
	asked   address.List // in the latest round
	answers map[address.Key]rollAnswer
	nextAt  time.Duration
	round   int

	refusal error // why the member's settings were found wrong before it had joined
}

type rollAnswer struct {
	at          time.Duration
	round       int
	repeats     int // the number of rounds in which the same process has given a mismatch
	from        address.Address
	established bool // the process is part of a working group
	mismatch    error
	since       time.Duration // when the process first gave a mismatch

	// patience is how long the mismatch must last before it counts.
	patience time.Duration

	// decisive says that the mismatch keeps the member out, whatever the others answer.
	decisive bool
}

func newRollCall(config *Config) rollCall {
	voters := address.NewList(slices.Concat(config.Voters, config.FormerVoters))
	slices.SortStableFunc(voters, address.Compare)
	voters = slices.CompactFunc(voters, address.Address.Equal)
	return rollCall{pace: timing.Lease(config.Settings.Lease), voters: voters, asked: voters, answers: map[address.Key]rollAnswer{}}
}

func (m *Member) rollCallDeadline() time.Duration {
	if m.raft == nil || m.phase != running || m.joined && (m.locks.view != nil || m.config.Witness) {
		return Never
	}
	return m.rollCall.nextAt
}

func (m *Member) callRoll() {
	c := &m.rollCall
	c.nextAt = m.now.Mono + c.pace.RollCall()
	if len(c.answers) == 0 {
		c.nextAt = m.now.Mono + c.pace.UnansweredRollCall()
	}
	if c.refusal == nil && !m.joined {
		c.refusal = m.judgeRoll()
	}
	c.round++
	c.asked = slices.Clone(c.voters)
	for _, addr := range slices.Concat(m.raft.VotersInForce(), m.raft.Released(), m.raft.Rivals(), m.releasedMembers()) {
		if !c.asked.Contains(addr) {
			c.asked = append(c.asked, addr)
		}
	}
	maps.DeleteFunc(c.answers, func(key address.Key, _ rollAnswer) bool { return !c.asked.Contains(address.New(string(key))) })
	// On slow links a join lasts for many rounds, most of which can tell nothing new. But a round asks all or none, so
	// that the answers which back this member stay as recent as any that could refuse it.
	if !slices.ContainsFunc(c.asked, m.mayHaveNews) {
		return
	}
	for _, addr := range c.asked {
		if !m.isSelf(addr) {
			m.sendRoll(addr.String(), false, addr.String())
		}
	}
}

// mayHaveNews is false for a process that has only just said that it is in a working group with this member's settings.
func (m *Member) mayHaveNews(addr address.Address) bool {
	a, given := m.rollCall.answers[addr.Key()]
	justAgreed := given && a.established && a.mismatch == nil && m.now.Mono-a.at < m.rollCall.pace.RollCallAgreement()
	return !justAgreed && !m.isSelf(addr)
}

func (m *Member) isSelf(addr address.Address) bool { return addr.Equal(address.New(m.config.Addr)) }

// releasedMembers returns a few members of the view that would refuse this one if its Lease or Voters are not theirs.
func (m *Member) releasedMembers() (released address.List) {
	if view := m.membership.View(); view != nil && m.config.Level >= 2 {
		for _, member := range view.Members {
			if member.Level() < 2 && len(released) < maxReleasedAsked {
				released = append(released, address.New(member.Addr))
			}
		}
	}
	return released
}

// judgeRoll decides who is wrong when settings differ, and returns an error if it is this member. A working group is
// right. Without one, the majority is.
func (m *Member) judgeRoll() (verdict error) {
	differing, outvoted, backed := 0, false, false
	for _, addr := range m.rollCall.asked {
		switch a, given := m.recentAnswer(addr); {
		case !given:
		case a.mismatch == nil:
			backed = backed || a.established
		case a.repeats < rollRepeats || a.at-a.since < a.patience:
		case a.decisive:
			return a.mismatch
		case m.rollCall.voters.Contains(addr):
			differing++
			verdict, outvoted = a.mismatch, outvoted || a.established || 2*differing >= len(m.rollCall.voters)
		}
	}
	if !outvoted || backed {
		return nil
	}
	return verdict
}

// ownIdentity returns the member's identity with the voters that it knows to be in force.
func (m *Member) ownIdentity() *identity {
	id := m.identity
	if m.raft != nil && id.level >= 2 {
		id.inForce = listText(m.raft.VotersInForce().Strings())
	}
	return &id
}

// sendRoll sends a question or an answer. The entry is the address to which the question was sent.
func (m *Member) sendRoll(to string, isAnswer bool, entry string) {
	w := wire.NewWriter()
	w.Bool(isAnswer)
	w.String(entry)
	w.Bool(m.joined || m.raft != nil && m.raft.Voting())
	id := m.ownIdentity()
	if len(m.config.FormerVoters) > 0 && !m.Serving(m.now) {
		id.inForce = "" // the group may have moved since, and the old list would refuse a member that has only the new
	}
	id.encode(w)
	m.send(to, wire.RollCall, w.Record())
}

func (m *Member) receiveRollCall(from string, body []byte) error {
	r := m.reader
	r.Reset(body)
	isAnswer, entry, established, other := r.Bool(), address.New(r.String()), r.Bool(), decodeIdentity(r)
	if r.Err() != nil {
		return r.Err()
	}
	answer := rollAnswer{from: address.New(from), established: established}
	switch {
	case isAnswer && m.client != nil:
		m.noteRelease(entry.String(), from, &other)
	case m.client != nil: // the question has gone astray, as nobody asks a client
	case isAnswer:
		answer.mismatch = m.ownIdentity().mismatch(from, &other, established)
		isPeer := m.config.Level >= 2 && other.group == m.config.Group
		if isPeer && other.inForce != "" && other.inForce == other.formerVoters && m.identity.knows(other.voters) {
			// It may have missed the move to this member's list. If so it stops serving within its lease, and then no
			// longer names the old list.
			answer.patience = other.lease
		}
		isRival := m.raft != nil && m.raft.Rivals().Contains(answer.from)
		answer.decisive = established && isPeer && (other.level < 2 || isRival)
		m.noteRollAnswer(entry, answer)
	case m.isSelf(answer.from) && m.rollCall.voters.Contains(entry):
		answer.decisive, answer.mismatch = true, setting.Errorf(
			"dmutex: the entry %q of %s reaches this member, whose address is %q: list each voter exactly %s",
			entry, setting.Voters, m.config.Addr,
			setting.Wording{Library: "as its Transport.Addr gives it", Command: "as in its --advertise or --listen"})
		m.noteRollAnswer(entry, answer)
	default:
		m.sendRoll(from, true, entry.String())
		if other.level >= 2 && other.voters == "" {
			return nil // only a client asks without having voters, and its greeting gets an answer of its own
		}
		return m.ownIdentity().mismatch(from, &other, false)
	}
	return nil
}

func (m *Member) noteRollAnswer(entry address.Address, a rollAnswer) {
	if !m.rollCall.asked.Contains(entry) {
		return
	}
	a.at, a.since, a.round, a.repeats = m.now.Mono, m.now.Mono, m.rollCall.round, 1
	if last, given := m.recentAnswer(entry); given && last.mismatch != nil && last.from.Equal(a.from) {
		a.since, a.repeats = last.since, last.repeats+min(a.round-last.round, 1)
	}
	m.rollCall.answers[entry.Key()] = a
	m.rollCall.nextAt = min(m.rollCall.nextAt, m.now.Mono+m.rollCall.pace.RollCall())
}

func (m *Member) recentAnswer(addr address.Address) (rollAnswer, bool) {
	a, given := m.rollCall.answers[addr.Key()]
	return a, given && m.now.Mono-a.at <= m.rollCall.pace.RollCallValidity()
}

// voterProblems describes the voters that do not answer as they should, or is nil. It matches ErrMismatch only if this
// member is the one with the wrong settings.
func (m *Member) voterProblems() error {
	if m.raft == nil {
		return nil
	}
	if verdict := m.judgeRoll(); verdict != nil {
		return verdict
	}
	voters := m.raft.VotersInForce()
	if len(voters) == 0 || len(m.config.FormerVoters) > 0 {
		voters = m.rollCall.voters
	}
	var problems []error
	var silent []string
	for _, voter := range voters {
		switch a, given := m.recentAnswer(voter); {
		case m.isSelf(voter):
		case !given:
			silent = append(silent, voter.String())
		case a.mismatch != nil:
			problems = append(problems, setting.Errorf("%v", a.mismatch))
		case !a.from.Equal(voter):
			problems = append(problems, fmt.Errorf("the voter listed as %q calls itself %q", voter, a.from))
		}
	}
	if silent != nil {
		problems = append(problems, fmt.Errorf("voters %q did not answer", silent))
	}
	return setting.Join(problems...)
}
