package member

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/godmutex/go-dmutex/internal/membership"
	"github.com/godmutex/go-dmutex/internal/setting"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// An identity is the settings that decide whether two processes may talk at all. The other shared settings are in the
// view, so that a witness need not know them.
//
// A level 1 process talks only to those with its Group, Lease and Voters. Between level 2 processes the Group is enough,
// and the embedded store sees to it that each joins only a group whose voters it knows.
type identity struct {
	group  string
	lease  time.Duration
	voters string // a list as listText gives it

	// At level 2:
	level        int
	formerVoters string
	inForce      string // the voters of its group, if it has been in one; set only in a roll call

	fingerprint uint64 // of the group, the lease and the voters
	groupHash   uint64 // of the group alone; zero at level 1
}

func newIdentity(config *Config) identity {
	id := identity{group: config.Group, lease: config.Settings.Lease, voters: listText(config.Voters), level: 1}
	w := wire.NewWriter()
	id.encode(w)
	id.fingerprint = hashRecord(w)
	if config.Level >= 2 {
		w.Reset()
		w.String(id.group)
		id.level, id.formerVoters, id.groupHash = config.Level, listText(config.FormerVoters), max(hashRecord(w), 1)
	}
	return id
}

// listText returns the same text for every spelling of a sorted list.
func listText(voters []string) string { return strings.ToLower(strings.Join(voters, ", ")) }

func hashRecord(w *wire.Writer) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(w.Record()) // a hash takes every write
	return hash.Sum64()
}

// accepts reports whether a packet comes from a process that this one may talk to.
func (id *identity) accepts(p *wire.Packet) bool {
	return p.Fingerprint == id.fingerprint || id.groupHash != 0 && p.GroupHash == id.groupHash
}

func (id *identity) encode(w *wire.Writer) {
	w.String(id.group)
	w.Duration(id.lease)
	w.String(id.voters)
	if id.level >= 2 {
		w.Count(id.level)
		w.String(id.formerVoters)
		w.String(id.inForce)
	}
}

func decodeIdentity(r *wire.Reader) identity {
	id := identity{group: r.String(), lease: r.Duration(), voters: r.String(), level: 1}
	if r.More() {
		id.level, id.formerVoters, id.inForce = int(r.UintUpTo(255)), r.String(), r.String()
	}
	return id
}

// knows reports whether the process may be in a group with the given voters.
func (id *identity) knows(voters string) bool {
	return voters != "" && slices.Contains([]string{id.voters, id.formerVoters, id.inForce}, voters)
}

// mismatch returns an error that names each setting in which the process at addr differs, and the remedy. It is nil if
// the two can be in one group. If the other is established, its group's list is the one that counts.
func (id *identity) mismatch(addr string, other *identity, established bool) error {
	var lease, voters, remedy error
	switch {
	case id.level < 2 || other.level < 2:
		lease = membership.Difference(setting.Lease, id.lease.String(), other.lease.String())
		voters = membership.Difference(setting.Voters, id.voters, other.voters)
		if id.level >= 2 && (lease != nil || voters != nil) {
			remedy = fmt.Errorf("%q runs an older release, so use its settings, or upgrade every member before changing them", addr)
		}
	case established && other.inForce != "":
		if !id.knows(other.inForce) {
			voters = membership.Difference(setting.Voters, id.voters, other.inForce)
			remedy = setting.Errorf("use the group's list, or to change it, also give that list as %s", setting.FormerVoters)
		}
	case !id.knows(other.voters) && !id.knows(other.formerVoters) && !id.knows(other.inForce):
		voters = membership.Difference(setting.Voters, id.voters, other.voters)
		remedy = setting.Errorf("give all members one list, and while it is being changed, the old one as %s", setting.FormerVoters)
	}
	group := membership.Difference(setting.Group, id.group, other.group)
	if group != nil {
		remedy = nil // the other settings are another group's affair
	}
	differences := setting.Join(group, lease, voters, remedy)
	if differences == nil {
		return nil
	}
	return fmt.Errorf("%w, as %q has them: %w", membership.ErrMismatch, addr, differences)
}
