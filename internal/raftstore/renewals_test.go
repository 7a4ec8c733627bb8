package raftstore

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

const nonVoter = 3

func renewal(old int64, value string) storecall.Call {
	return storecall.Call{Key: "key", Old: old, Value: []byte(value), Renewal: true}
}

// overlap has the leader put all the calls in its log, in order, before it learns that any is committed.
func (w *world) overlap(calls ...storecall.Call) []storecall.Result {
	held := w.withhold(func(_ *packet, m *message) bool { return m.kind == kindRaft })
	results, done := make([]storecall.Result, len(calls)), 0
	for i, c := range calls {
		w.begin(nonVoter, c, func(r storecall.Result) { results[i], done = r, done+1 })
		w.run(roundTrip)
	}
	w.route = nil
	w.deliverAll(*held)
	w.await(lease, "the results", func() bool { return done == len(calls) })
	require.Empty(w.t, w.members[w.leader()].voter.renewals)
	return results
}

func TestRenewalsThatOverlapAllSucceed(t *testing.T) {
	w := openWorld(t, 3, 1)
	version := w.mustSwap(nonVoter, "key", 0, []byte("created"))
	results := w.overlap(renewal(version, "a"), renewal(version, "b"), renewal(version, "c"))
	for _, r := range results {
		require.NoError(t, r.Err)
		require.Greater(t, r.Version, version)
		version = r.Version
	}
	require.Equal(t, []store.Record{{Key: "key", Version: version, Value: []byte("c")}}, w.mustList(0))
}

func TestOnlyOneOfOverlappingRenewalsSucceedsAtLevel1(t *testing.T) {
	w := openWorldAt(t, 1, 3, 1)
	version := w.mustSwap(nonVoter, "key", 0, []byte("created"))
	results := w.overlap(renewal(version, "a"), renewal(version, "b"))
	require.NoError(t, results[0].Err)
	require.ErrorIs(t, results[1].Err, store.ErrConflict)
}

func TestRenewalsDoNotBringADeletedRecordBack(t *testing.T) {
	w := openWorld(t, 3, 1)
	version := w.mustSwap(nonVoter, "key", 0, []byte("created"))
	results := w.overlap(storecall.Call{Key: "key", Old: version}, renewal(version, "a"), renewal(version, "b"))
	require.NoError(t, results[0].Err)
	require.ErrorIs(t, results[1].Err, store.ErrConflict)
	require.ErrorIs(t, results[2].Err, store.ErrConflict)
	require.ErrorIs(t, w.call(nonVoter, renewal(version, "c")).Err, store.ErrConflict)
	require.Empty(t, w.mustList(0))
}

func TestADeletionBetweenRenewalsFailsAndCostsThemNothing(t *testing.T) {
	w := openWorld(t, 3, 1)
	version := w.mustSwap(nonVoter, "key", 0, []byte("created"))
	results := w.overlap(renewal(version, "a"), storecall.Call{Key: "key", Old: version}, renewal(version, "b"))
	require.NoError(t, results[0].Err)
	require.ErrorIs(t, results[1].Err, store.ErrConflict)
	require.NoError(t, results[2].Err)
}

func TestARenewalThatFailsEndsOnlyItsOwnChain(t *testing.T) {
	v := &voter{serving: serving{renewals: map[string]renewalChain{"key": {first: 7, last: 9}}}}
	v.unchainRenewal(proposedSwap{index: 6, chain: "key"}, verdictConflict)
	v.unchainRenewal(proposedSwap{index: 7, chain: "key"}, verdictDone)
	require.Contains(t, v.renewals, "key")
	v.unchainRenewal(proposedSwap{index: 8, chain: "key"}, verdictFull)
	require.Empty(t, v.renewals)
}
