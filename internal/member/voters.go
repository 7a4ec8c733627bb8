package member

import (
	"errors"
	"fmt"
)

// voteObstacle says why a member that can lock has not joined.
func (m *Member) voteObstacle() error {
	if waitingFor := m.Voters().WaitingFor; len(waitingFor) > 0 {
		return fmt.Errorf("waiting for the change of voters, which waits for %q", waitingFor)
	}
	return errors.New("waiting to be made a voter")
}

// Voters are the embedded store's voters as a member knows them.
type Voters struct {
	InForce []string // the member's own list until it has been in a group

	// While the voters are being changed:
	ChangingTo []string
	WaitingFor []string // processes that have yet to be started with that list
}

// Voters returns nothing with an outside store.
func (m *Member) Voters() Voters {
	if m.raft == nil {
		return Voters{}
	}
	voters := Voters{InForce: m.config.Voters}
	if inForce := m.raft.VotersInForce().Strings(); len(inForce) > 0 && listText(inForce) != m.identity.voters {
		voters.InForce = inForce
	}
	if change := m.raft.Change(); len(change.To) > 0 {
		voters.ChangingTo, voters.WaitingFor = change.To.Strings(), change.WaitingFor.Strings()
	}
	return voters
}
