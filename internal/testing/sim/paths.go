package sim

import (
	"slices"

	"github.com/godmutex/go-dmutex/internal/algorithm/catalog"
	"github.com/godmutex/go-dmutex/internal/algorithm/maekawa"
)

// The cases that the judge counts, because no member does.
const (
	isolatedFailure  = "a failure judged for Isolation"
	slotGranted      = "a slot granted"
	slotsBusy        = "a try that found all slots in use"
	revokedByCall    = "a hold revoked by a call"
	revokedByMaxHold = "a hold revoked by MaxHold"
	staleRevocation  = "a revocation that found no hold"
	holderShown      = "a holder shown to a watch"
	watchConverged   = "a watch compared with the true holders"
	clientGranted    = "a grant to a client"
	isolatedClient   = "a client's failure judged for Isolation"
	isolatedRelay    = "a relay's failure judged for Isolation"
	onlyClientsLeft  = "a view with only clients"
)

var judgedPaths = []string{
	isolatedFailure, slotGranted, slotsBusy, revokedByCall, revokedByMaxHold, staleRevocation, holderShown, watchConverged,
	clientGranted, isolatedClient, isolatedRelay, onlyClientsLeft,
}

// rarePaths returns how often the run has taken each path that a long run of seeds must reach.
func (w *world) rarePaths() map[string]uint64 {
	paths := map[string]uint64{}
	for _, path := range slices.Concat(judgedPaths, operatorPaths) {
		paths[path] = w.judge.seen[path]
	}
	for _, p := range w.processes {
		c := p.member.Counters()
		paths["a grant"] += c.Engine.Acquired
		paths["a try that failed"] += c.Engine.Busy
		paths["a hold lost"] += c.Engine.Lost
		paths["a hold carried over"] += c.Engine.CarriedOver
		if w.Algorithm == catalog.Maekawa {
			paths["a vote given back"] += c.Engine.SentByKind[maekawa.Yield]
		}
		paths["token rollover"] += c.Engine.Rollovers
		paths["an eviction"] += c.Membership.Evictions
		paths["a resignation"] += c.Membership.Resignations
		paths["founding anew"] += c.Raft.FoundedAnew
		paths["a voter replaced"] += c.Raft.VotersReplaced
		paths["a roster shrunk to one voter"] += c.Raft.Shrinks
		paths["a move to another list of voters"] += c.Raft.ListsChanged
		paths["a snapshot restored"] += c.Raft.SnapshotsRestored

		paths["a stand-in for a coordinator"] += c.Engine.StandInsForCoordinator
		paths["a stand-in for another member"] += c.Engine.StandInsForMember
		paths["a name kept for a silent member"] += c.Engine.NamesKept
		paths["a kept name passed on"] += c.Engine.KeptPassedOn
		paths["a grant that waited for the deputy"] += c.Engine.NotesAwaited
		paths["a member dropped within a term"] += c.Engine.MembersDropped
		paths["a join within a term"] += c.Membership.JoinsWithinTerm
		paths["a deputy named"] += c.Membership.DeputiesNamed
		paths["a deputy dropped"] += c.Membership.DeputiesDropped
		paths["a new term for silence"] += c.Membership.TermsForSilence
		paths["a new term for a reset"] += c.Membership.TermsForReset
		paths["a new term for slowness"] += c.Membership.TermsForSlowness
		paths["a new term for priority"] += c.Membership.TermsForPriority
		paths["a new term for a leave"] += c.Membership.TermsForLeaving
		paths["a change of level"] += p.levelChanges
		paths["a view that lost its term to level 1"] += p.termlessViews

		paths["a relay lost to a reset"] += c.Relay.RelaysReset
		paths["a silent relay replaced"] += c.Relay.RelaysReplaced
		paths["a call through the other relay"] += c.Relay.CallsRerouted
		paths["a change of a client's path"] += c.Relay.PathsChanged
		paths["a client told of a new embedded store"] += c.Relay.StoresReplaced
		paths["a client's call that came twice"] += c.Relay.CallsRepeated
		paths["a listing shared among clients"] += c.Relay.ListingsShared
		if p.client {
			paths["a client's hold carried over"] += c.Engine.CarriedOver
			paths["a client's hold lost"] += c.Engine.Lost
		}
	}
	return paths
}
