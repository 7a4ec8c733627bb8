package relay

import (
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/setting"
)

// Until a member has welcomed it, a client knows no lease to take its times from.
const (
	// firstGreetingPause is the time between its rounds of greetings. While nothing answers, it grows up to
	// longestGreetingPause, or a crowd that starts together would keep the members too busy to welcome anybody.
	firstGreetingPause   = 50 * time.Millisecond
	longestGreetingPause = 500 * time.Millisecond

	// releaseQuestionDelay is how long an address may be silent before the client suspects a release that ignores greetings.
	releaseQuestionDelay = 4 * firstGreetingPause
)

// finalRefusals is the number of lasting refusals in a row after which an address is given up. A load balancer may lead
// to a witness or a stray process some of the time, and should have led to each of its members by then.
const finalRefusals = 20

// silencesPerDial is the number of rounds after which a new address that is silent is dialled anew, as a load
// balancer may have led to a process that accepts connections and does nothing else.
const silencesPerDial = 6

// maxPromptRedials is the number of lasting refusals in a row after each of which a load balancer is dialled again at
// once. It is enough to pass a group's witnesses, and bounds the cost when the balancer leads to nothing else.
const maxPromptRedials = 8

// A search looks for relays, whenever the client has fewer than maxRelays that work.
type search struct {
	entries []*entry

	started     bool // stays true, as stepSearch decides afresh each time whether to greet
	began       time.Duration
	answeredAt  time.Duration // the latest answer at any address, or began if that is later
	nextAt      time.Duration
	pause       time.Duration // zero before the first round
	lastHealthy int           // the number of relays that were not suspect, at the last step
	servers     int           // the number of members that could be relays, as of the latest result
}

// An entry is one of the client's addresses.
type entry struct {
	addr     address.Address
	greeted  bool
	answered bool // since it was last greeted
	silences int  // rounds since its latest answer

	member address.Address // that gave its latest answer; empty before the first

	refusal  error // the latest answer, if that was one
	refusals int   // lasting ones in a row

	promptRedials int // since the search began, or a member last answered
}

func (c *Client) restartSearch() {
	s := &c.search
	s.started, s.began, s.answeredAt, s.nextAt, s.pause = true, c.now, c.now, c.now, 0
	for _, e := range s.entries {
		e.promptRedials = 0
	}
}

// noteServers takes a relay's count of the members that could be relays. A client that has long looked in vain for a
// second one seldom dials, and so it starts afresh when another has joined.
func (c *Client) noteServers(count int) {
	s := &c.search
	if count > s.servers && s.lastHealthy < maxRelays && c.now-s.began >= c.pace().RelayCheck() {
		c.restartSearch()
	}
	s.servers = count
}

func (c *Client) stepSearch() {
	s, healthy := &c.search, 0
	for _, p := range c.relays {
		if at := c.suspectAt(p); at > c.now {
			c.wakeAt(at)
			healthy++
		}
	}
	// A slow store makes the relays suspect at every renewal, which must not have the client dial every time.
	if healthy < s.lastHealthy && c.now-s.began >= c.pace().RelayCheck() || !s.started && c.groupLease == 0 {
		c.restartSearch()
	}
	if s.lastHealthy = healthy; healthy == maxRelays {
		return
	}
	if !c.hearsAnyRelay() {
		s.nextAt = min(s.nextAt, c.now+c.pace().UrgentRelaySearch())
	}
	if c.now >= s.nextAt {
		c.greetAll()
		s.nextAt = c.now + c.nextSearchPause()
	}
	c.wakeAt(s.nextAt)
}

func (c *Client) hearsAnyRelay() bool {
	return slices.ContainsFunc(c.relays, func(p *peer) bool {
		return c.now < c.suspectAt(p) || c.now-p.heardAt < c.pace().RelayCheck()/2
	})
}

func (c *Client) nextSearchPause() time.Duration {
	s, pace := &c.search, c.pace()
	if c.groupLease == 0 {
		return min(max(firstGreetingPause, (c.now-s.answeredAt)/2), longestGreetingPause)
	}
	limit := pace.LongestRelaySearch()
	if !c.hearsAnyRelay() {
		limit = pace.UrgentRelaySearch()
	}
	s.pause = min(max(2*s.pause, c.stretched(pace.FirstRelaySearch())), limit)
	return s.pause - time.Duration(c.config.Rand.Int64N(int64(s.pause/4))) // so that clients do not all dial together
}

// greetAll greets the addresses that may lead to a new relay, and the suspect relays, to learn whether they are alive.
func (c *Client) greetAll() {
	for _, p := range c.relays {
		if c.now >= c.suspectAt(p) {
			c.greet(p)
		}
	}
	for _, e := range c.search.entries {
		if c.relayAt(e.addr) == nil {
			c.greetEntry(e)
		}
	}
}

func (c *Client) greetEntry(e *entry) {
	addr, silent := e.addr.String(), e.greeted && !e.answered
	if silent {
		e.silences++
	}
	if c.shouldRedial(e) {
		c.host.Redial(addr)
	}
	if silent && c.groupLease == 0 && c.now-c.search.began >= releaseQuestionDelay {
		c.host.AskRelease(addr)
	}
	e.greeted, e.answered = true, false
	c.out.send(addr, &greeting{process: c.config.Process, via: addr})
}

// maybeRedialPromptly dials a load balancer again that has just led to a process which cannot relay, such as a witness.
// The pause between rounds grows because there may be no second member to find, and such an answer says nothing about
// that. If each used up a round, a few witnesses would leave the client with one relay for many leases.
func (c *Client) maybeRedialPromptly(e *entry) {
	if c.groupLease != 0 && c.search.lastHealthy < maxRelays && c.shouldRedial(e) && e.promptRedials < maxPromptRedials {
		e.promptRedials++
		c.greetEntry(e)
	}
}

// shouldRedial reports whether a new connection to an address may do better than the present one. Each costs a member a
// handshake, which a member that is slow for its load can least afford.
func (c *Client) shouldRedial(e *entry) bool {
	switch {
	case e.member.Equal(e.addr):
		return false // a member's own address leads to nobody else, and the transport itself replaces a dead connection
	case e.answered, c.groupLease != 0 && e.member.String() != "":
		return true
	}
	return e.silences > 0 && e.silences%silencesPerDial == 0
}

func (c *Client) greet(p *peer) { c.out.send(p.addr.String(), &greeting{process: c.config.Process}) }

func (c *Client) handleWelcome(from address.Address, m *welcome) {
	c.noteEntryAnswer(m.via, from.String(), m.refusal)
	p := c.relayAt(from)
	if m.refusal.Reason != 0 {
		if p != nil && m.refusal.lasts() { // another process has taken the address
			c.drop(p)
		} else if p != nil {
			p.heardAt = c.now
		}
		return
	}
	if p == nil {
		p = c.adopt(from, m)
	}
	if c.noteTerm(p, m.termEpoch); p == nil {
		return
	}
	p.lease = m.lease
	if c.noteAnswer(p); c.path.coordinator.String() == "" {
		p.owesPingSince = never
	}
}

// TooOld says that the process which answered ClientHost.AskRelease for an address is of level 1.
func (c *Client) TooOld(via, from string) {
	c.noteEntryAnswer(via, from, Refusal{Reason: Released, Detail: from})
}

// OfOtherGroup says that such a process is of another group, too.
func (c *Client) OfOtherGroup(via, from, group string) {
	c.noteEntryAnswer(via, from, Refusal{Reason: OtherGroup, Detail: group})
}

func (c *Client) noteEntryAnswer(via, from string, refusal Refusal) {
	for _, e := range c.search.entries {
		if !e.addr.Equal(address.New(via)) {
			continue
		}
		refusedAnew := refusal.lasts() && !e.answered
		switch {
		case !refusal.lasts():
			e.refusals, e.promptRedials = 0, 0
		case refusedAnew:
			e.refusals++
		}
		c.search.answeredAt, e.member, e.silences = c.now, address.New(from), 0
		if e.answered, e.refusal = true, nil; refusal.Reason != 0 {
			e.refusal = refusal.explain(from, c.config.Group)
		}
		if refusedAnew {
			c.maybeRedialPromptly(e)
		}
	}
}

// A Verdict is what has come of greeting one of the client's addresses.
type Verdict struct {
	Addr    string
	Refusal error // nil unless the latest answer was one
	Final   bool  // greeting it again would not help
}

// Verdicts returns one for each address.
func (c *Client) Verdicts() []Verdict {
	verdicts := make([]Verdict, len(c.search.entries))
	for i, e := range c.search.entries {
		verdicts[i] = Verdict{Addr: e.addr.String(), Refusal: e.refusal, Final: e.refusals >= finalRefusals}
	}
	return verdicts
}

// Refusal returns an error if the client cannot join, however long it waits.
func (c *Client) Refusal() error {
	if c.calls.full {
		return ErrFull
	}
	if c.groupLease != 0 || slices.ContainsFunc(c.search.entries, func(e *entry) bool { return e.refusals < finalRefusals }) {
		return nil
	}
	return c.search.entries[0].refusal
}

// Obstacle returns an error if the client has no relay, or no place in the group.
func (c *Client) Obstacle() error {
	if len(c.relays) > 0 {
		return c.Refusal()
	}
	for _, e := range c.search.entries {
		if e.refusal != nil {
			return e.refusal
		}
	}
	return setting.Errorf("no member answers at %s %q", setting.Via, c.config.Via)
}
