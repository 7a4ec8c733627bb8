package dmutex

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/internal/logging"
	"github.com/godmutex/go-dmutex/internal/raftstore"
	"github.com/godmutex/go-dmutex/transport"
)

const (
	defaultLease = 5 * time.Second
	minLease     = 50 * time.Millisecond
	maxLease     = 24 * time.Hour
	maxTextBytes = 255 // of a group's name, a member's name and an address
)

// Config describes a member. All members of a group must agree on Group, Voters, Algorithm, Election and Lease.
type Config struct {
	// Group names the group. It is required. Members of another group are refused.
	Group string

	// Transport reaches the other members. It is required. The node closes it, and so does a Join that fails.
	Transport transport.Transport

	// Voters are the addresses of the members that run the embedded store, in any order. A majority of them must run,
	// and all of them to start afresh; three is the usual number. A member votes if its Transport.Addr is listed,
	// ignoring letter case and surrounding spaces. Any number of others may join without voting.
	Voters []string

	// Store is an outside store, to be set in place of Voters. Members may then come and go freely.
	Store store.Store

	// Algorithm decides who has each lock. The default, Centralized, suits most uses.
	Algorithm Algorithm

	// Election picks the coordinator under Centralized. The default is Bully.
	Election election.Algorithm

	// Priority ranks this member in that election. The highest wins, and then the highest address.
	Priority int

	// Witness has this member only vote, and take no part in locking. It is the third voter for two replicas.
	Witness bool

	// Name is shown in Status and in logs. The default is the host name.
	Name string

	// Lease is about how long a dead member's locks stay taken. A shorter one frees them sooner, and loses holds to
	// shorter pauses and outages: a hold is sure to survive only half a Lease of those. The default is 5 s.
	Lease time.Duration

	// NoCache gives every lock back at once, as the textbook algorithms do. Otherwise a lock that nobody else wants
	// stays here for up to a second, and locking it again costs no message.
	NoCache bool

	// Logger takes the node's logs. If it is nil, errors go to standard error and nothing else is logged.
	Logger *zap.Logger

	// OnLost is called for each name of a hold that was lost, with an error that matches ErrLost and says why. It runs
	// on a goroutine of its own, and may use the node. By default the loss is logged as an error.
	OnLost func(name string, err error)
}

// normalized returns the config with its defaults filled in and its voters in a standard form, or all that is wrong.
func (c Config) normalized() (Config, error) {
	c.Lease = cmp.Or(c.Lease, defaultLease)
	if c.Name == "" {
		c.Name, _ = os.Hostname() // a member needs no name
	}
	voters := make([]string, 0, len(c.Voters))
	for _, voter := range c.Voters {
		if voter = strings.TrimSpace(voter); voter != "" {
			voters = append(voters, voter)
		}
	}
	slices.SortFunc(voters, func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) })
	c.Voters = voters

	if problems := append(c.settingProblems(), c.votingProblems()...); problems != nil {
		return c, errors.New("dmutex: " + strings.Join(problems, "; "))
	}
	c.Logger = logging.OrDefault(c.Logger).With(zap.String("group", c.Group), zap.String("addr", c.addr()))
	return c, nil
}

func (c Config) addr() string {
	if c.Transport == nil {
		return ""
	}
	return strings.TrimSpace(c.Transport.Addr())
}

func (c Config) settingProblems() (problems []string) {
	if strings.TrimSpace(c.Group) == "" {
		problems = append(problems, "Config.Group is empty: give all members the same name, such as the application's")
	}
	if c.Transport == nil {
		problems = append(problems, "Config.Transport is nil: use transport.ListenTCP, or dmutex.Local within one process")
	} else if c.addr() == "" {
		problems = append(problems, "Config.Transport has an empty Addr: give it the address at which others reach it")
	}
	for _, text := range [][2]string{{"Group", c.Group}, {"Name", c.Name}, {"Transport's Addr", c.addr()}} {
		if len(text[1]) > maxTextBytes {
			problems = append(problems, fmt.Sprintf("Config.%s has %d bytes: use at most %d", text[0], len(text[1]), maxTextBytes))
		}
	}
	if !c.Algorithm.valid() {
		problems = append(problems, fmt.Sprintf("Config.Algorithm is %d: %s", int(c.Algorithm), algorithmChoices))
	}
	if c.Election != election.Bully && c.Election != election.Ring {
		problems = append(problems, fmt.Sprintf("Config.Election is %d: use election.Bully or election.Ring", int(c.Election)))
	}
	if c.Lease < minLease || c.Lease > maxLease {
		problems = append(problems, fmt.Sprintf("Config.Lease is %v: use between %v and %v, such as 5 * time.Second",
			c.Lease, minLease, maxLease))
	}
	return problems
}

func (c Config) votingProblems() (problems []string) {
	switch {
	case len(c.Voters) == 0 && c.Store == nil:
		problems = append(problems, "Config.Voters is empty and Config.Store is nil: "+
			"list the addresses that run the embedded store, or give an outside store")
	case len(c.Voters) > 0 && c.Store != nil:
		problems = append(problems, "Config.Voters and Config.Store are both set: keep one of them")
	case len(c.Voters) > raftstore.MaxVoters:
		problems = append(problems, fmt.Sprintf("Config.Voters has %d entries: list at most %d, and usually 3 or 5; "+
			"other members join without voting", len(c.Voters), raftstore.MaxVoters))
	}
	for i := 1; i < len(c.Voters); i++ {
		if strings.EqualFold(c.Voters[i-1], c.Voters[i]) {
			problems = append(problems, fmt.Sprintf("Config.Voters lists %q twice: list each voter once", c.Voters[i]))
		}
	}
	isSelf := func(voter string) bool { return strings.EqualFold(voter, c.addr()) }
	if c.Witness && !slices.ContainsFunc(c.Voters, isSelf) {
		problems = append(problems, fmt.Sprintf("Config.Witness is set, but a witness only votes and %q is not in "+
			"Config.Voters: list it there exactly so, or clear Witness", c.addr()))
	}
	return problems
}
