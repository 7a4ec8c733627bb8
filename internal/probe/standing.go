package probe

import (
	"github.com/godmutex/go-dmutex/internal/algorithm"
	"github.com/godmutex/go-dmutex/internal/grant"
	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// ownEngine is the member of an origin that is a try of this member's own engine. It differs from the member's number,
// because a coordinator also passes the probes of others on to itself, under IDs from another series.
const ownEngine = -1

// A standing probe is one that this member answers.
type standing struct {
	from   origin
	mode   algorithm.Mode
	told   grant.Finding
	at     *atName
	listed list.Element[*standing]
}

// atName has the probes that stand at one name.
type atName struct {
	name    string
	probes  list.Walkable[*standing]
	use     grant.Use             // as it was when the latest walk began
	walk    *list.Walk[*standing] // those that have not yet heard of it
	changed list.Element[*atName]
}

// stand answers a new probe, and keeps it unless it has found all that it can. It returns what the probe was told.
func (p *Probes) stand(from origin, name string, mode algorithm.Mode) grant.Finding {
	p.dismiss(from)
	s, use := &standing{from: from, mode: mode}, p.env.Host.Use(name)
	if p.tell(s, use); s.told == grant.FoundBusy {
		return s.told
	}
	p.UseChanged(name) // the engine may not have said so yet, and s must hear of any change from what it has just seen
	if s.at, _ = p.standingAt.Get(name); s.at == nil {
		s.at = &atName{name: name, use: use}
		s.at.changed.Value = s.at
		p.standingAt.Set(name, s.at)
	}
	s.listed.Value, p.standing[from] = s, s
	s.at.probes.PushBack(&s.listed)
	return s.told
}

func (p *Probes) dismiss(from origin) {
	s := p.standing[from]
	if s == nil {
		return
	}
	delete(p.standing, from)
	if s.at.probes.Remove(&s.listed); s.at.probes.Empty() {
		p.standingAt.Delete(s.at.name)
		if s.at.changed.Listed() {
			p.changed.Remove(&s.at.changed)
		}
	}
}

// IsProbed reports whether a probe stands at a name.
func (p *Probes) IsProbed(name string) bool { return p.standingAt.Has(name) }

// UseChanged implements grant.Source.
func (p *Probes) UseChanged(name string) {
	if len(p.standing) == 0 {
		return
	}
	at, ok := p.standingAt.Get(name)
	if !ok {
		return
	}
	if use := p.env.Host.Use(name); use != at.use {
		at.walk.Close()
		at.use, at.walk = use, at.probes.Walk()
		if !at.changed.Listed() {
			p.changed.PushBack(&at.changed)
		}
	}
}

// answerChanged tells standing probes what has changed, and dismisses those that have found their lock busy.
func (p *Probes) answerChanged() (worked bool) {
	for !p.changed.Empty() && p.env.Budget.Left() {
		worked = true
		at := p.changed.Front().Value
		if s := at.walk.Next(); s == nil {
			p.changed.Remove(&at.changed)
		} else if p.tell(s, at.use); s.told == grant.FoundBusy {
			p.dismiss(s.from)
		}
	}
	return worked
}

func (p *Probes) tell(s *standing, use grant.Use) {
	p.env.Budget.Spend()
	if use[s.mode]&^s.told == 0 {
		return
	}
	if s.told |= use[s.mode]; s.from.member == ownEngine {
		p.env.Host.Found(s.from.id, s.told)
	} else {
		p.send(s.from.member, message{topic: wire.TopicFinding, id: s.from.id, finding: s.told})
	}
}
