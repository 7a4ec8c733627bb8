package membership

import (
	"cmp"
	"slices"
	"time"

	"github.com/godmutex/go-dmutex/election"
)

// maxBackOff is how often the patience with a silent office holder may double. Beyond that, its lease ends first.
const maxBackOff = 3

// A fitness is what a member says about its ability to hold office.
type fitness struct {
	pace    pace
	leaving bool
}

// A standing orders the candidates for an office, ahead of their Priority.
type standing int

const (
	unreliable  standing = iota // slow, or lately ousted
	onProbation                 // in the view for under a lease, as a process that keeps crashing always is
	established
)

type candidate struct {
	Member
	pace     pace
	standing standing
}

func compareRanks(a, b candidate) int {
	return cmp.Or(cmp.Compare(a.standing, b.standing), cmp.Compare(a.Priority, b.Priority))
}

// A ranking remembers what the views have shown about the members. Processes need not agree on it, because the one
// that writes a view decides alone, and puts the result in the view.
type ranking struct {
	*environment

	started       bool
	view          *View
	establishedAt map[string]time.Duration // by key, for the members of view
	oustings      []ousting                // of members of view; at most maxBackOff, the oldest first

	// After a member on probation has failed in office, others on probation are not made deputy for a while.
	distrustUntil time.Duration
}

type ousting struct {
	key         string
	forgottenAt time.Duration
}

// observe takes the snapshot's view, which may be nil or unchanged.
func (r *ranking) observe(view *View) {
	first := !r.started
	if r.started = true; view == nil || view == r.view || r.config.Level < TermsLevel {
		return
	}
	earlier := r.establishedAt
	r.view, r.establishedAt = view, make(map[string]time.Duration, len(view.Members))
	for _, member := range view.Members {
		at, known := earlier[member.Key]
		if !known && !first { // those who were there before this process count as established
			at = r.now.Mono + r.lease.Probation()
		}
		r.establishedAt[member.Key] = at
	}
	// One that has since been evicted was really dead, so it is no reason to be more patient with others.
	r.oustings = slices.DeleteFunc(r.oustings, func(o ousting) bool { return view.Position(o.key) < 0 })
	if view.ousted != "" && !first {
		r.noteOusting(view.ousted)
	}
}

// noteOusting remembers that a member has lost an office for silence or slowness. The more there have been lately, the
// longer it is remembered.
func (r *ranking) noteOusting(key string) {
	r.oustings = slices.DeleteFunc(r.oustings, func(o ousting) bool { return r.reached(o.forgottenAt) })
	if len(r.oustings) == maxBackOff {
		r.oustings = slices.Delete(r.oustings, 0, 1)
	}
	memory := r.lease.OustingMemory() << len(r.oustings) // at most the eight leases after which Isolation is promised again
	r.oustings = append(r.oustings, ousting{key: key, forgottenAt: r.now.Mono + memory})
	if !r.isEstablished(key) {
		r.distrustUntil = r.now.Mono + r.lease.NewcomerDistrust()
	}
}

// patience returns how long an office holder may be silent. It doubles with each recent ousting of a member that is
// still there, so that a group in which everybody is slow does not go from term to term. It is longer in a crowd too,
// whose traffic delays the heartbeats, and for which a needless hand-over is costly.
func (r *ranking) patience() time.Duration {
	patience := r.lease.OfficeSilence()
	for _, o := range r.oustings {
		if !r.reached(o.forgottenAt) {
			patience *= 2
		}
	}
	if r.view != nil {
		patience = max(patience, r.lease.CrowdPatience(len(r.view.Members)))
	}
	return patience
}

func (r *ranking) isEstablished(key string) bool {
	at, known := r.establishedAt[key]
	return known && r.reached(at)
}

func (r *ranking) candidate(member Member, p pace) candidate {
	c := candidate{Member: member, pace: p, standing: established}
	ousted := func(o ousting) bool { return o.key == member.Key && !r.reached(o.forgottenAt) }
	if p == slow || slices.ContainsFunc(r.oustings, ousted) {
		c.standing = unreliable
	} else if !r.isEstablished(member.Key) {
		c.standing = onProbation
	}
	return c
}

func (r *ranking) mayBeDeputy(c candidate) bool {
	return r.isEstablished(c.Key) || r.reached(r.distrustUntil)
}

// presumedCandidates returns the candidates for a term that has to begin without asking who is up. Should the winner
// be dead, nothing is lost: no coordinator is left to stand in for it, so the hand-over would wait for it anyway.
func (r *ranking) presumedCandidates(members []Member, s *snapshot) (candidates []candidate) {
	for _, member := range members {
		if !member.IsClient() {
			c := r.candidate(member, prompt)
			if s.records[member.Key] != nil && !s.stillRenewing(member.Key) {
				c.standing = unreliable
			}
			candidates = append(candidates, c)
		}
	}
	return candidates
}

// best returns the candidate that an election would choose. There must be at least one.
func best(candidates []candidate) candidate {
	return slices.MaxFunc(candidates, func(a, b candidate) int { return cmp.Or(compareRanks(a, b), cmp.Compare(a.Addr, b.Addr)) })
}

// elect runs the named election among at least one candidate, and returns the winner's key. It runs in memory, since
// the candidates and their ranks fix the result, and over the network one dead member would stop a Ring election.
func elect(name string, candidates []candidate) string {
	var algorithm election.Algorithm
	_ = algorithm.UnmarshalText([]byte(name)) // a witness may not know the name, and every election has the same winner

	ranks := slices.SortedFunc(slices.Values(candidates), compareRanks)
	peers, starter := make([]election.Peer, len(candidates)), 0
	for i, c := range candidates {
		rank, _ := slices.BinarySearchFunc(ranks, c, compareRanks)
		if peers[i] = (election.Peer{Addr: c.Addr, Priority: rank}); peers[i].Outranks(peers[starter]) {
			starter = i // the likely winner is the cheapest starter: from the bottom, Bully takes N² messages
		}
	}

	type letter struct {
		from, to int
		body     []byte
	}
	var letters []letter
	machines := make([]*election.Machine, len(peers))
	for i := range machines {
		machines[i] = election.NewMachine(algorithm, peers, i, func(to int, body []byte) {
			letters = append(letters, letter{from: i, to: to, body: slices.Clone(body)})
		})
	}
	for machines[starter].Start(); len(letters) > 0; letters = letters[1:] {
		_ = machines[letters[0].to].Receive(letters[0].from, letters[0].body) // these machines send nothing senseless
	}
	winner, elected := machines[starter].Coordinator()
	if !elected {
		winner = starter // only a view that has one address twice can leave an election open
	}
	return candidates[winner].Key
}
