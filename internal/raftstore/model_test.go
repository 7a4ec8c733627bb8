package raftstore

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// This file checks the argument of founding.go on a model of three voters, in every order of events. The model takes Raft
// as correct: a group can commit whenever a quorum of its roster has a replica. It leaves out every judgement that serves
// only liveness, so any voter may forget, and any group may shrink or grow, at any time.

// A modelRoster has the ID that votes at each address.
type modelRoster [3]int8

const (
	noVote      = 0
	placeholder = -1
)

type modelGroup struct {
	roster, outgoing modelRoster
	joined           [3]bool // under the IDs of the first roster
	elected          bool    // the founder has stopped waiting
	overlapped       bool    // another group has been able to commit since this one was founded
}

type modelState struct {
	id      [3]int8 // IDs count up at each address
	group   [3]int8 // one more than the index in groups; zero if blank
	answers [3]int8 // the blank IDs that the founder, voter 0, may use
	groups  [maxModelRestarts + 1]modelGroup
	founded int8
}

const maxModelRestarts = 5

type foundingRules struct {
	joinersNeeded int
	guardsShrink  bool // no group shrinks to a voter from whose address the founder has an answer
}

func (s *modelState) canCommit(g int8) bool {
	hasMajority := func(r modelRoster) bool {
		votes, live := 0, 0
		for i, id := range r {
			if id != noVote {
				votes++
			}
			if id == s.id[i] && s.group[i] == g+1 {
				live++
			}
		}
		return votes == 0 || live > votes/2
	}
	return s.groups[g].elected && hasMajority(s.groups[g].roster) && hasMajority(s.groups[g].outgoing)
}

// successors calls visit with each event that can happen, and the state after it.
func (s modelState) successors(rules foundingRules, restarts int, visit func(event string, subject int, next modelState)) {
	do := func(event string, subject int, change func(*modelState)) {
		next := s
		change(&next)
		next.noteOverlaps()
		visit(event, subject, next)
	}
	for i := range s.id {
		if int(s.id[0]+s.id[1]+s.id[2])-len(s.id) < restarts {
			do("restart", i, func(n *modelState) {
				if n.id[i], n.group[i] = n.id[i]+1, 0; i == 0 {
					n.answers = [3]int8{}
				}
			})
		}
		if i > 0 && s.group[i] == 0 && s.group[0] == 0 {
			do("answer", i, func(n *modelState) { n.answers[i] = n.id[i] })
		}
		do("expire", i, func(n *modelState) { n.answers[i] = 0 })
		for g := range s.founded {
			if s.group[i] == 0 && (s.groups[g].roster[i] == s.id[i] || s.groups[g].outgoing[i] == s.id[i]) {
				do("join", i, func(n *modelState) { n.group[i], n.groups[g].joined[i] = g+1, true })
			}
		}
	}
	if s.group[0] == 0 && s.answers[1] != 0 && s.answers[2] != 0 {
		do("found", 0, func(n *modelState) {
			n.groups[n.founded] = modelGroup{roster: modelRoster{n.id[0], n.answers[1], n.answers[2]}, joined: [3]bool{true}}
			n.founded++
			n.group[0], n.answers = n.founded, [3]int8{}
		})
	}
	for g := range s.founded {
		group := s.groups[g]
		joiners := len(slices.DeleteFunc(slices.Clone(group.joined[:]), func(joined bool) bool { return !joined }))
		switch {
		case !group.elected && s.group[0] == g+1 && joiners >= rules.joinersNeeded:
			do("elect", 0, func(n *modelState) { n.groups[g].elected = true })
		case !s.canCommit(g):
		case group.outgoing != modelRoster{}:
			do("finish the change", 0, func(n *modelState) { n.groups[g].outgoing = modelRoster{} })
		default:
			s.rosterChanges(g, rules, func(event string, subject int, next modelRoster) {
				do(event, subject, func(n *modelState) { n.groups[g].roster, n.groups[g].outgoing = next, group.roster })
			})
		}
	}
}

// rosterChanges calls visit with each roster that a leader of the group may propose.
func (s *modelState) rosterChanges(g int8, rules foundingRules, visit func(event string, subject int, next modelRoster)) {
	roster := s.groups[g].roster
	for i, id := range roster {
		if id == s.id[i] && s.group[i] == g+1 && (!rules.guardsShrink || s.answers[i] == 0) {
			var sole modelRoster
			sole[i] = id
			visit("shrink to", i, sole)
		}
	}
	for admitted := 1; admitted < 1<<len(roster); admitted++ {
		next := roster
		for i := range next {
			if admitted>>i&1 == 1 && s.group[i] == 0 {
				next[i] = s.id[i]
			} else if next[i] == noVote {
				next[i] = placeholder
			}
		}
		visit("admit the set", admitted, next)
	}
}

func (s *modelState) noteOverlaps() {
	for g := range s.founded {
		if s.canCommit(g) {
			for later := g + 1; later < s.founded; later++ {
				s.groups[later].overlapped = true
			}
		}
	}
}

// exploreFounding returns the number of states, and the shortest way to a group that commits although an older one could
// after its founding.
func exploreFounding(rules foundingRules, restarts int) (states int, violation []string) {
	type arrival struct {
		from    int
		event   string
		subject int
	}
	queue, arrivals := []modelState{{id: [3]int8{1, 1, 1}}}, []arrival{{}}
	seen := map[modelState]bool{queue[0]: true}
	for at := 0; at < len(queue); at++ {
		if slices.ContainsFunc(queue[at].groups[:], func(g modelGroup) bool { return g.elected && g.overlapped }) {
			for ; at > 0; at = arrivals[at].from {
				violation = slices.Insert(violation, 0, fmt.Sprint(arrivals[at].event, " ", arrivals[at].subject))
			}
			break
		}
		queue[at].successors(rules, restarts, func(event string, subject int, next modelState) {
			if !seen[next] {
				seen[next], queue, arrivals = true, append(queue, next), append(arrivals, arrival{at, event, subject})
			}
		})
	}
	return len(queue), violation
}

func TestEveryInterleavingOfFoundingAndShrinkingLeavesOneGroup(t *testing.T) {
	for name, rules := range map[string]foundingRules{
		"a level 2 founder": {joinersNeeded: 3},
		"a level 1 founder": {joinersNeeded: 2, guardsShrink: true},
	} {
		states, violation := exploreFounding(rules, effort(3, 3, maxModelRestarts))
		require.Empty(t, violation, name)
		t.Logf("%s: %d states", name, states)
	}
}

func TestExplorationFindsTheSecondGroupOfAFounderThatIsContentWithAMajority(t *testing.T) {
	_, violation := exploreFounding(foundingRules{joinersNeeded: 2}, 3)
	t.Logf("%q", violation)
	require.NotEmpty(t, violation)
}
