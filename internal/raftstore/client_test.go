package raftstore

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

func isReply(_ *packet, m *message) bool { return m.kind == kindReply }

func TestSwapCreatesRewritesAndDeletes(t *testing.T) {
	for _, caller := range []int{0, 1, 3} { // the leader, a follower and a member that does not vote
		w := openWorld(t, 3, 1)
		first := w.mustSwap(caller, "key", 0, []byte("one"))
		require.ErrorIs(t, w.call(caller, storecall.Call{Key: "key", Value: []byte("two")}).Err, store.ErrConflict)
		second := w.mustSwap(caller, "key", first, []byte{})
		require.ErrorIs(t, w.call(caller, storecall.Call{Key: "key", Old: first}).Err, store.ErrConflict)
		require.Equal(t, []store.Record{{Key: "key", Version: second, Value: []byte{}}}, w.mustList(caller))
		require.Zero(t, w.mustSwap(caller, "key", second, nil))
		require.Empty(t, w.mustList(caller))
	}
}

func TestAListingIsNotRepeatedWhileASlowLinkCarriesItsReply(t *testing.T) {
	w := openWorld(t, 3, 1)
	const oneWay = lease / 100 // a call crosses four links, which takes longer than RaftFirstResend
	w.route = func(*packet) []time.Duration { return []time.Duration{oneWay} }
	w.mustSwap(3, "key", 0, []byte("value"))
	before := w.members[3].sent
	w.mustList(3)
	require.Equal(t, 1, w.members[3].sent-before)
}

func TestAddressesMatchInAnyCase(t *testing.T) {
	w := newWorld(t, 1, 1, 0)
	w.members[0].address = "A:1"
	w.start(0)
	require.NoError(t, w.call(0, patientList).Err)
}

func TestResentSwapGetsItsFirstOutcomeFromTheNextLeader(t *testing.T) {
	w := openWorld(t, 3, 1)
	version := w.mustSwap(3, "key", 0, []byte("first"))
	w.drop(func(p *packet, _ *message) bool { return p.to == 3 })
	var result *storecall.Result
	w.begin(3, storecall.Call{Key: "key", Old: version, Value: []byte("mine")}, func(r storecall.Result) { result = &r })
	w.run(5 * roundTrip)
	mine := w.mustList(1)[0]
	require.Equal(t, "mine", string(mine.Value))
	w.mustSwap(1, "key", mine.Version, nil)
	w.stop(0)
	w.route = nil
	w.await(lease/2, "the result", func() bool { return result != nil })
	require.NoError(t, result.Err)
	require.Equal(t, mine.Version, result.Version)
}

func TestLateCopyOfACreateHasNoEffect(t *testing.T) {
	for _, later := range []int{0, 2 * minReceipts} {
		w := openWorld(t, 3, 1)
		var copies []*packet
		w.drop(func(p *packet, m *message) bool {
			if p.from == 3 && m.request.isSwap() {
				copies = append(copies, p)
			}
			return false
		})
		version := w.mustSwap(3, "key", 0, []byte("applied"))
		require.ErrorIs(t, w.call(3, storecall.Call{Key: "key", Value: []byte("refused")}).Err, store.ErrConflict)
		for range later {
			version = w.mustSwap(1, "key", version, []byte("later"))
		}
		w.mustSwap(1, "key", version, nil)
		w.start(0) // the receipts travel in the snapshot
		w.await(lease, "all to vote", w.allVoting)
		for w.leader() != 0 {
			w.start(w.leader())
			w.await(lease, "all to vote", func() bool { return w.leader() >= 0 && w.allVoting() })
		}
		w.deliverAll(copies)
		w.run(lease / 10)
		require.Empty(t, w.mustList(3), "after %d other swaps", later)
	}
}

func TestSwapWhoseReceiptIsGoneIsNotCalledAConflict(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.mustList(3)
	w.drop(func(p *packet, _ *message) bool { return p.to == 3 })
	var err error
	w.begin(3, storecall.Call{Key: "key", Value: []byte("mine"), Timeout: lease}, func(r storecall.Result) { err = r.Err })
	w.run(5 * roundTrip)
	var version int64
	for range 2 * minReceipts {
		version = w.mustSwap(0, "other", version, []byte("later"))
	}
	w.route = nil
	w.await(lease/2, "the result", func() bool { return err != nil })
	require.ErrorIs(t, err, errForgotten)
}

func TestIdleClientStillGetsAnExactAnswer(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.mustList(3)
	var version int64
	for range 2 * minReceipts {
		version = w.mustSwap(0, "other", version, []byte("later"))
	}
	w.run(lease)
	w.mustSwap(3, "key", 0, []byte("mine"))
}

func TestDelayedReplyOfAnOldGroupDoesNotMakeTheClientFlap(t *testing.T) {
	w := openWorld(t, 3, 1)
	held := w.withhold(isReply)
	var results []error
	w.begin(3, patientList, func(r storecall.Result) { results = append(results, r.Err) })
	token := w.members[3].client.calls[0].token
	w.run(lease / 10)
	w.drop(func(_ *packet, m *message) bool { return m.reply.token == token })
	for i := range 3 {
		w.start(i)
	}
	require.NoError(t, w.call(3, patientList).Err, "it had used no other group")
	w.deliverAll(*held)
	w.route = nil
	w.mustSwap(3, "key", 0, []byte("value"))
	w.run(lease / 4)
	require.Equal(t, []error{nil}, results)
}

func TestPausedLeaderOfAnOldGroupDoesNotWinAClientBack(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.mustList(3)
	ghost := w.members[0].Node
	for i := range 3 {
		w.start(i)
	}
	require.ErrorIs(t, w.call(3, patientList).Err, storecall.ErrReplaced)
	w.members[0].Node = ghost
	w.members[0].origin, w.members[0].tickAt = ghost.now-w.now, never
	require.True(t, ghost.Leading())
	w.mustList(3)
}

func TestDeposedLeaderDoesNotListFromItsOwnRecords(t *testing.T) {
	w := openWorld(t, 3, 0)
	version := w.mustSwap(0, "key", 0, []byte("stale"))
	w.isolate(0)
	w.members[0].wakeAt = w.now + lease
	w.mustSwap(1, "key", version, []byte("fresh"))
	w.run(w.members[0].wakeAt - w.now)
	require.True(t, w.members[0].Leading())
	require.Error(t, w.call(0, storecall.Call{}).Err)
}

func TestTimeoutSaysWhy(t *testing.T) {
	for want, prepare := range map[string]func(*world){
		"has no leader that reaches a majority of its voters: no answer from a:1, b:1, c:1": func(*world) {},
		"is waiting to be founded, which takes every voter: no answer from a:1, c:1":        func(w *world) { w.start(1) },
		"is new, and is waiting out its first lease":                                        (*world).startAll,
		"has no leader, which takes a majority of its voters: no answer from b:1, c:1": func(w *world) {
			w.startAll()
			w.run(2 * lease)
			w.isolate(0, 3)
		},
	} {
		w := newWorld(t, 1, 3, 1)
		w.start(3)
		prepare(w)
		began := w.now
		require.EqualError(t, w.call(3, storecall.Call{}).Err, "the embedded store "+want)
		require.InDelta(t, lease/2, w.now-began, float64(time.Microsecond))
	}
}

func TestMinorityServesNothingAndTheMajorityGoesOn(t *testing.T) {
	w := openWorld(t, 5, 1)
	version := w.mustSwap(5, "key", 0, []byte("before"))
	w.isolate(0, 1, 5)
	for _, i := range []int{0, 1, 5} {
		require.Error(t, w.call(i, storecall.Call{}).Err)
		require.Error(t, w.call(i, storecall.Call{Key: "key", Old: version, Value: []byte("minority")}).Err)
	}
	require.False(t, w.members[0].Voting())
	w.mustSwap(2, "key", version, []byte("majority"))
	w.route = nil
	require.Equal(t, "majority", string(w.mustList(5)[0].Value))
}

func TestCallsPastALimitAreRefusedAtOnce(t *testing.T) {
	w := newWorld(t, 1, 3, 1)
	w.start(3)
	refusal := func(c storecall.Call) (err error) {
		w.begin(3, c, func(r storecall.Result) { err = r.Err })
		return err
	}
	require.ErrorContains(t, refusal(storecall.Call{Key: strings.Repeat("k", maxKeySize+1)}), "a key of 256 bytes")
	require.ErrorContains(t, refusal(storecall.Call{Key: "k", Value: make([]byte, maxValueSize+1)}), "a value of")
	require.ErrorContains(t, refusal(storecall.Call{Timeout: -1}), "no time")
	for range maxCalls {
		require.NoError(t, refusal(storecall.Call{}))
	}
	require.ErrorIs(t, refusal(storecall.Call{}), errTooManyCalls)
}

func TestFullStoreRefusesMoreAndStillRestoresAVoter(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.mustSwap(3, "view", 0, make([]byte, 80*1024))
	records := 1
	for ; ; records++ {
		if err := w.call(3, storecall.Call{Key: fmt.Sprintf("%063d", records), Value: make([]byte, 60)}).Err; err != nil {
			require.ErrorIs(t, err, errFull)
			break
		}
	}
	require.Greater(t, records, 4000)
	w.start(1)
	w.await(10*roundTrip, "all to vote", w.allVoting)
	w.stop(0)
	listed := w.mustList(3)
	require.Len(t, listed, records)
	w.mustSwap(3, listed[0].Key, listed[0].Version, nil)
	w.mustSwap(3, "room", 0, []byte("again"))
}

func TestIdleClientTrafficDoesNotDependOnTheGroup(t *testing.T) {
	sent := func(voters, clients int) int {
		w := openWorld(t, voters, clients)
		for i := range w.members {
			w.renew(i)
		}
		w.members[voters].sent = 0
		w.run(4 * lease)
		return w.members[voters].sent
	}
	require.InDelta(t, sent(1, 1), sent(5, 8), 2)

	w := openWorld(t, 3, 1)
	w.mustList(3)
	require.Equal(t, never, w.members[3].Deadline())
}

// A leader that is slow for want of CPU gets more copies of each call, and must not be slowed further by them.
func TestCopiesOfAListCostOneConfirmationAndOneListing(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.mustList(3)
	listings := 0
	w.drop(func(p *packet, m *message) bool {
		if p.from == 3 {
			for range 10 {
				w.after(latency, func() { w.deliver(p) })
			}
		}
		if isReply(p, m) {
			listings++
		}
		return false
	})
	w.mustList(3)
	w.run(5 * roundTrip)
	require.Equal(t, 1, listings)
}

func TestListOutlivesTheLossOfItsConfirmation(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.mustList(3)
	until := w.now + 2*roundTrip
	w.drop(func(_ *packet, m *message) bool { return m.kind == kindRaft && w.now < until })
	require.NoError(t, w.call(3, storecall.Call{Timeout: lease / 16}).Err)
	require.Greater(t, w.now, until)
}
