package lockscript

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// Messages are read here as docs/protocol.md describes them, and not by the code under test. So the transcripts also
// guard the wire format.

var kindNames = map[catalog.Algorithm][]string{
	catalog.Centralized:    {"request", "grant", "release", "notice"},
	catalog.TokenRing:      {"token", "wake", "done", "notice"},
	catalog.RicartAgrawala: {"request", "reply", "withdraw"},
	catalog.Maekawa:        {"request", "vote", "release", "inquire", "yield", "notice"},
}

// logPacket shows the messages of a packet, unless they are repeats.
func (g *group) logPacket(f flight) {
	key, piece := stream{from: f.from, sourceID: f.packet.SourceID}, f.packet.Link
	for r := wire.NewReader(piece.Messages); r.More(); {
		offset, message := piece.Offset+uint64(r.Consumed()), wire.NewReader(r.Bytes())
		if offset != f.to.shown[key] {
			continue
		}
		f.to.shown[key] = piece.Offset + uint64(r.Consumed())
		text := g.describe(message)
		require.NoError(g.t, message.Err(), text)
		if !g.quiet {
			g.logf("%s > %s  %s", f.from.name, f.to.name, text)
		}
	}
}

func (g *group) describe(r *wire.Reader) string {
	either := func(condition bool, yes, no string) string {
		return map[bool]string{true: yes, false: no}[condition]
	}
	name := func() string { return r.String() + either(r.Uint() == 1, " shared", "") }
	claim := func() string { return name() + either(r.Bool(), " holding", " waiting") }
	incarnation := func() string { return string(rune(r.Uint())) }

	switch topic := r.Uint(); topic {
	case 1:
		kind, lock, _ := kindNames[g.algorithm][r.Uint()-1], name(), r.Uint()
		return kind + " " + lock + either(r.Bool(), " (wanted)", "")
	case 2:
		return "election"
	case 3:
		return "report, please"
	case 4:
		return "I claim " + claim()
	case 5:
		return "my report is complete"
	case 6:
		return fmt.Sprintf("claim %s, of member %d", claim(), r.Uint())
	case 7:
		return "open"
	case 8:
		return "end my claim " + claim()
	case 9:
		return fmt.Sprintf("ended: %s, of member %d", claim(), r.Uint())
	case 10:
		return fmt.Sprintf("probe %s, number %d", name(), r.Uint())
	case 11:
		return fmt.Sprintf("end the probe of %s, number %d", name(), r.Uint())
	case 12:
		return fmt.Sprintf("probe number %d found %s", r.Uint(), []string{"", "a reader", "a waiting writer", "it busy"}[r.Uint()])
	case 13:
		return fmt.Sprintf("test your link to member %d", r.Uint())
	case 14:
		return "ping"
	case 15:
		return "stand in for " + incarnation()
	case 16:
		return fmt.Sprintf("for %s keep %s", incarnation(), name())
	case 17:
		return "that is all for " + incarnation()
	case 18:
		return "start your notes afresh"
	case 19:
		return "note " + name()
	case 20:
		return "erase the note of " + name()
	case 21:
		return fmt.Sprintf("noted? (%d)", r.Uint())
	case 22:
		return fmt.Sprintf("noted (%d)", r.Uint())
	case 23:
		return fmt.Sprintf("watch number %d: %s", r.Uint(), r.String()) + either(r.Uint() != 0, ", and revoke a token", "")
	case 24:
		return fmt.Sprintf("more for watch number %d", r.Uint())
	case 25:
		return fmt.Sprintf("end watch number %d", r.Uint())
	case 26:
		return fmt.Sprintf("watch number %d: %s holds it", r.Uint(), r.String())
	case 27:
		return fmt.Sprintf("watch number %d: that is all", r.Uint()) + either(r.Uint() != 0, ", and the hold is over", "")
	default:
		g.t.Fatalf("unknown topic %d", topic)
		return ""
	}
}
