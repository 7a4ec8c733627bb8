package dmutex

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/address"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/raftstore"
	"github.com/godmutex/go-dmutex/internal/setting"
	"github.com/godmutex/go-dmutex/transport"
)

const (
	defaultLease = 5 * time.Second
	minLease     = 50 * time.Millisecond
	maxLease     = 24 * time.Hour
	maxTextBytes = 255 // of a group's name, a member's name and an address
)

// Config describes a member. All members of a group must agree on Group, Algorithm and Election. They have the same
// Voters and Lease too, except while those are being changed as docs/operations.md describes.
type Config struct {
	// Group names the group. It is required. Members of another group are refused.
	Group string

	// Transport reaches the other members. It is required. The node closes it, and so does a Join that fails.
	Transport transport.Transport

	// Voters are the addresses of the members that run the embedded store, in any order. A majority of them must run,
	// and all of them to start afresh; three is the usual number. A member votes if its Transport.Addr is listed,
	// ignoring letter case and surrounding spaces. Any number of others may join without voting. Only Join compares the
	// list with the group's: a member that has joined follows the group to another.
	Voters []string

	// FormerVoters is the list that the group has had so far, while it is being changed to Voters. Restart each member
	// with both lists, and the group moves to Voters once every running voter has them. Then drop FormerVoters in a
	// second round of restarts. After the move, never start a member with the old list alone.
	FormerVoters []string

	// Store is an outside store, to be set in place of Voters. Members may then come and go freely.
	Store store.Store

	// Via, set in place of Voters or Store, has this process join as a client, through any of these addresses: those of
	// members that are no witnesses, or a load balancer's. Nobody dials a client, so its Transport can come from
	// [transport.DialTCP]. It has the whole API, and is never the coordinator.
	//
	// A client takes the group's Algorithm, which must be Centralized, its Election and, if its own is zero, its Lease.
	// It keeps its holds when a member fails only if the addresses lead to another. A group has room for 1,008 clients.
	Via []string

	// Algorithm decides who has each lock. The default, Centralized, suits most uses.
	Algorithm Algorithm

	// Election picks the coordinator under Centralized. The default is Bully.
	Election election.Algorithm

	// Priority ranks this member in that election: the highest wins. A sitting coordinator gives way only to a member with
	// a strictly higher Priority that has been in the group for a Lease.
	Priority int

	// Witness has this member only vote, and take no part in locking. It is the third voter for two replicas.
	Witness bool

	// Name is shown in Status and in logs. The default is the host name.
	Name string

	// Info is up to 1 KiB of text that Status, Holders and Watch show with this member's claims: say, its HTTP address.
	Info string

	// Lease is about how long a dead member's locks stay taken. A shorter one frees them sooner, and loses holds to
	// shorter pauses and outages: a hold is sure to survive only half a Lease of those. The default is 5 s.
	//
	// It can be changed one member at a time. With the embedded store, the longest Lease among the voters caps it.
	Lease time.Duration

	// NoCache gives every lock back at once, as the textbook algorithms do. Otherwise a lock that nobody else wants
	// stays here for up to a second, and locking it again costs no message.
	NoCache bool

	// Logger takes the node's logs, and those of a TCP transport that has no logger of its own. If it is nil, errors go
	// to standard error and nothing else is logged. The node never waits for it, and drops entries if it falls behind.
	// For a *slog.Logger, use Slog.
	Logger *zap.Logger

	// OnLost is called for each name of a hold that was lost or revoked, with an error that matches ErrLost and says why. It runs
	// on a goroutine of its own, for one name after another, and may use the node. It may come after another member has
	// the lock, so use a hold's context to stop work in time. By default the loss is logged as an error.
	OnLost func(name string, err error)

	// OnEvent, if set, hears of each grant, refusal and release, for metrics and traces. ctx is the one that was given
	// with the request, even if it has ended since; for a call without one it has no values.
	//
	// It runs on the goroutine that asked or released, just before that call returns, and so concurrently with itself.
	// It may use the node. A slow one delays only its own caller, and never a renewal or the end of a hold's context.
	OnEvent func(ctx context.Context, event Event)
}

// normalized returns the config with its defaults filled in and its voters in a standard form, or all that is wrong.
// self is the address of its Transport.
func (c Config) normalized(self address.Address) (Config, error) {
	if c.Via = normalizedVia(c.Via); len(c.Via) == 0 {
		c.Lease = cmp.Or(c.Lease, defaultLease)
	}
	if c.Name == "" {
		c.Name, _ = os.Hostname() // a member needs no name
	}
	c.Voters, c.FormerVoters = normalizedVoters(c.Voters), normalizedVoters(c.FormerVoters)

	if err := setting.Join(append(c.settingProblems(self), c.votingProblems(self)...)...); err != nil {
		return c, fmt.Errorf("dmutex: %w", err)
	}
	return c, nil
}

// normalizedVoters returns a list trimmed, sorted and without its empty entries.
func normalizedVoters(list []string) []string {
	voters := slices.DeleteFunc(address.NewList(list), address.Address{}.Equal)
	slices.SortFunc(voters, address.Compare)
	return voters.Strings()
}

func (c Config) settingProblems(self address.Address) (problems []error) {
	add := func(format string, args ...any) { problems = append(problems, setting.Errorf(format, args...)) }
	if strings.TrimSpace(c.Group) == "" {
		add("%s is empty: give all members the same name, such as the application's", setting.Group)
	}
	if c.Transport == nil {
		add("Config.Transport is nil: use transport.ListenTCP, or dmutex.Local within one process")
	} else if self.String() == "" {
		add("Config.Transport has an empty Addr: give it the address at which others reach it")
	}
	checkLength := func(name setting.Wording, text string) {
		if len(text) > maxTextBytes {
			add("%s has %d bytes: use at most %d", name, len(text), maxTextBytes)
		}
	}
	checkLength(setting.Group, c.Group)
	checkLength(setting.Name, c.Name)
	checkLength(setting.Wording{Library: "Config.Transport's Addr", Command: "the advertised address"}, self.String())
	if len(c.Info) > grant.MaxTextBytes {
		add("Config.Info has %d bytes: use at most %d", len(c.Info), grant.MaxTextBytes)
	}
	if !c.Algorithm.valid() {
		add("%s is %d: %s", setting.Algorithm, int(c.Algorithm), algorithmChoices)
	}
	if c.Election != election.Bully && c.Election != election.Ring {
		add("Config.Election is %d: use election.Bully or election.Ring", int(c.Election))
	}
	if c.Lease != 0 && c.Lease < minLease || c.Lease > maxLease {
		add("%s is %v: use between %v and %v, such as %s",
			setting.Lease, c.Lease, minLease, maxLease, setting.Wording{Library: "5 * time.Second", Command: "5s"})
	}
	return problems
}

func (c Config) votingProblems(self address.Address) (problems []error) {
	if len(c.Via) > 0 {
		return c.clientProblems()
	}
	add := func(format string, args ...any) { problems = append(problems, setting.Errorf(format, args...)) }
	voters, former := address.NewList(c.Voters), address.NewList(c.FormerVoters)
	switch {
	case len(voters) == 0 && len(former) > 0:
		add("%s is set and %s is empty: give the new list too, or clear the former one", setting.FormerVoters, setting.Voters)
	case len(voters) == 0 && c.Store == nil:
		add("Config.Voters is empty and Config.Store is nil: " +
			"list the addresses that run the embedded store, or give an outside store, or set Config.Via to be a client")
	case len(voters) > 0 && c.Store != nil:
		add("Config.Voters and Config.Store are both set: keep one of them")
	}
	checkList := func(name setting.Wording, list address.List) {
		if len(list) > raftstore.MaxVoters {
			add("%s has %d entries: list at most %d, and usually 3 or 5; other members join without voting",
				name, len(list), raftstore.MaxVoters)
		}
		for i, voter := range list {
			if len(voter.String()) > maxTextBytes {
				add("%s has an entry of %d bytes: an address has at most %d", name, len(voter.String()), maxTextBytes)
			} else if i > 0 && voter.Equal(list[i-1]) {
				add("%s lists %q twice: list each voter once", name, voter)
			}
		}
	}
	checkList(setting.Voters, voters)
	checkList(setting.FormerVoters, former)
	if c.Witness && !voters.Contains(self) && !former.Contains(self) {
		add("Config.Witness is set, but a witness only votes and %q is not in %s: list it there exactly so, or clear Witness",
			self, setting.Voters)
	}
	return problems
}
