package term

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/list"
	"github.com/godmutex/go-dmutex/internal/wire"
)

// maxStandIns is the size of the largest view. A coordinator asks once for each member.
const maxStandIns = 1024

// A standIn is what this member knew in the previous term about the names of others, and the reports that it is making
// from that. It is dropped when the new term opens.
type standIn struct {
	members     map[uint64]*member // if this member was the coordinator
	coordinator *notes             // if it was the deputy
	reports     []standInReport
}

type standInReport struct {
	incarnation uint64
	walk        *list.Walk[*entry]
}

// inherit keeps what is known from the former term, if the view says that it is still true.
func (s *standIn) inherit(config Config, former *Term) {
	switch previous := config.Previous; {
	case former == nil || former.config.ID != previous.ID:
	case config.Self == previous.Coordinator && former.coordinator != nil && former.coordinator.opened:
		s.members = former.coordinator.byIncarnation
	case config.Self == previous.Deputy:
		s.coordinator = former.notes
	}
}

func (t *Term) beginStandingIn(incarnation uint64) {
	s, report := &t.standIn, standInReport{incarnation: incarnation}
	switch isCoordinator := incarnation == t.config.Previous.Coordinator; {
	case len(s.reports) == maxStandIns:
		return
	case isCoordinator && s.coordinator != nil:
		report.walk = s.coordinator.entries.Walk()
	case !isCoordinator && s.members != nil:
		if m := s.members[incarnation]; m != nil { // one that the coordinator never heard of was granted nothing
			report.walk = m.entries.Walk()
		}
	default:
		t.config.Counters.StandInsRefused++
		return
	}
	s.reports = append(s.reports, report)
}

// continueStandingIn sends as much of the reports as the budget and the link have room for.
func (t *Term) continueStandingIn() (worked bool) {
	s, budget := &t.standIn, t.config.Budget
	for ; len(s.reports) > 0 && budget.Left() && t.link.HasRoomForBulk(coordinatorNumber); worked = true {
		budget.Spend()
		report := s.reports[0]
		switch e := report.walk.Next(); {
		case e == nil:
			t.send(coordinatorNumber, &message{topic: wire.TopicStandInDone, incarnation: report.incarnation})
			s.reports = slices.Delete(s.reports, 0, 1)
		case e.mayHold:
			if e.kept {
				t.config.Counters.KeptPassedOn++
			}
			t.send(coordinatorNumber, &message{topic: wire.TopicKeep, incarnation: report.incarnation, name: e.name, mode: e.mode})
		}
	}
	return worked
}
