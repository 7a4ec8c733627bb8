package membership

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// The levels of the protocol.
const (
	BaseLevel  = 1 // that of the first release, whose keys state no level
	TermsLevel = 2 // adds terms, clients, and a Lease for each member
)

// A member's key is "member-<process>-<incarnation>", followed by "-l<level>" above BaseLevel, and then by "c" for a
// client. The level is in the key because a process of the first release keeps the keys when it writes a view, and
// drops every field that it does not know.
const (
	levelMark  = "-l"
	clientMark = "c"
)

// maxKeyBytes is where every release cuts a key in a message. The longest key that newKey returns is shorter.
const maxKeyBytes = 64

func newKeyPrefix(random *rand.Rand) string {
	return fmt.Sprintf("%s%016x-", memberPrefix, random.Uint64())
}

func newKey(processPrefix string, incarnation, level int, client bool) string {
	key := processPrefix + strconv.Itoa(incarnation)
	if level > BaseLevel {
		key += levelMark + strconv.Itoa(level)
		if client {
			key += clientMark
		}
	}
	return key
}

// parseKey returns what a key states. It ignores anything after the marks that it knows.
func parseKey(key string) (level int, client bool) {
	_, marks, _ := strings.Cut(key, levelMark)
	flags := strings.TrimLeft(marks, "0123456789")
	if len(flags) == len(marks) {
		return BaseLevel, false
	}
	level, err := strconv.Atoi(marks[:len(marks)-len(flags)])
	if err != nil || level <= BaseLevel {
		return BaseLevel, false
	}
	return level, strings.HasPrefix(flags, clientMark)
}

// ID returns the number by which packets name this incarnation. It is never zero.
func (m Member) ID() uint64 { return wire.Incarnation(m.Key) }

// Level returns the highest level of the protocol that the member speaks.
func (m Member) Level() int {
	level, _ := parseKey(m.Key)
	return level
}

// IsClient reports whether the member is one that nobody dials and nobody depends on.
func (m Member) IsClient() bool {
	_, client := parseKey(m.Key)
	return client
}
