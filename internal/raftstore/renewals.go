package raftstore

// A plain swap names the version that the previous one wrote, so a member can have only one succeed in each round trip.
// Its lease must then outlast two round trips, which it may not when every hop waits for a processor.
//
// So the leader lets renewals overlap. It makes each one name the version that the key will have when the renewal's turn
// comes. What goes into the log is still a plain swap, which voters of every level apply alike. That is safe:
//
//  1. Only a record's owner renews it, so no other process's value is overwritten.
//  2. The version that is named is never zero, so a record that has been deleted does not come back.
//  3. Every renewal that succeeds changes the version, so it defeats any deletion that rests on an earlier listing.

// A renewalChain is the renewals of one key that are in the log and not applied. Each names the version of the one before.
type renewalChain struct {
	first, last uint64 // log indexes
}

// chainRenewal rewrites a renewal that is about to be proposed at the given index, and reports whether it has.
func (v *voter) chainRenewal(q *request, index uint64) bool {
	s := v.replica.state
	at, exists := s.locate(q.key)
	if _, repeated := s.byToken[q.token]; repeated || !exists || q.old == 0 {
		return false
	}
	chain, pending := v.renewals[q.key]
	if pending {
		q.old = versionAt(q.group, chain.last)
	} else {
		q.old, chain.first = s.records[at].Version, index
	}
	chain.last = index
	v.renewals[q.key] = chain

	// A copy whose receipt is gone may now take effect twice, which merely renews the record once more.
	q.anchor = index - 1
	return true
}

// unchainRenewal takes the outcome of a swap. After one of a chain has failed, the rest name versions that never come to
// be, so the next renewal must begin a new chain.
func (v *voter) unchainRenewal(swap proposedSwap, outcome verdict) {
	chain := v.renewals[swap.chain]
	if swap.index == chain.last || swap.index >= chain.first && outcome != verdictDone {
		delete(v.renewals, swap.chain)
	}
}
