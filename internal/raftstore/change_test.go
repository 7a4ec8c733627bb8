package raftstore

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/storecall"
)

func (w *world) addresses(members ...int) (list []string) {
	for _, i := range members {
		list = append(list, w.members[i].address)
	}
	return list
}

// configure sets the lists with which the members are next started.
func (w *world) configure(voters, former []int, members ...int) {
	for _, i := range members {
		w.members[i].voters, w.members[i].former = w.addresses(voters...), w.addresses(former...)
	}
}

func (w *world) requireInForce(member int, voters []int) {
	w.t.Helper()
	w.mustList(member)
	require.Equal(w.t, w.addresses(voters...), w.members[member].VotersInForce().Strings())
}

const observer = 6 // a member that never votes, and is never restarted

// worldOf returns a world of seven in which the given voters and the observer run, and the store serves.
func worldOf(t *testing.T, seed uint64, voters []int) *world {
	w := newWorld(t, seed, 0, observer+1)
	w.voters = w.addresses(voters...)
	for _, i := range append(slices.Clone(voters), observer) {
		w.start(i)
	}
	w.run(lease + lease/10)
	return w
}

func TestVotersAreChangedInTwoRollsOfAnyOrder(t *testing.T) {
	for _, c := range []struct{ from, to, dead []int }{
		{from: []int{0, 1, 2}, to: []int{1, 2, 3}, dead: []int{0}},
		{from: []int{1, 2, 3}, to: []int{0, 1, 2}, dead: []int{3}},
		{from: []int{0, 1, 2}, to: []int{0, 1, 2, 3, 4}},
		{from: []int{0, 1, 2, 3, 4}, to: []int{2, 3, 4}},
		{from: []int{0, 1, 2}, to: []int{3, 4, 5}},
		{from: []int{0, 1}, to: []int{1}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			for seed := range effort[uint64](2, 4, 200) {
				w := worldOf(t, seed, c.from)
				w.route = lossy(w, 0.02*float64(seed%2), lease/500)
				r := w.renew(observer)
				order := slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.from, c.to))))
				for _, i := range c.dead {
					w.stop(i)
					order = slices.DeleteFunc(order, func(j int) bool { return j == i })
				}
				w.mustList(observer)
				w.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
				for _, i := range order {
					w.configure(c.to, c.from, i)
					w.restart(i)
				}
				w.requireInForce(observer, c.to)
				require.Empty(t, w.members[observer].Change().To)
				for _, i := range order {
					if w.configure(c.to, nil, i); !slices.Contains(c.to, i) {
						w.stopCleanly(i)
					} else if len(c.to) > 1 {
						w.restart(i)
					}
				}
				for _, i := range w.random.Perm(len(c.to))[:(len(c.to)-1)/2] {
					w.stop(c.to[i])
				}
				w.run(lease)
				w.requireUninterrupted(r)
			}
		})
	}
}

func TestChangeSaysForWhomItWaits(t *testing.T) {
	from, to := []int{0, 1, 2}, []int{0, 3, 4}
	w := worldOf(t, 1, from)
	w.start(4) // as a member that does not vote yet
	w.renew(4)
	w.configure(to, from, 0, 1, 2, 3, 4)
	for _, step := range []struct {
		restarted  int
		waitingFor []int
	}{{1, []int{0, 2, 3, 4}}, {0, []int{2, 3, 4}}, {3, []int{2, 4}}, {2, []int{4}}} {
		w.restart(step.restarted)
		w.run(lease + lease/4)
		w.requireInForce(observer, from)
		change := w.members[observer].Change()
		require.Equal(t, w.addresses(to...), change.To.Strings())
		require.Equal(t, w.addresses(step.waitingFor...), change.WaitingFor.Strings())
	}
	w.restart(4)
	w.requireInForce(observer, to)
}

func TestFollowerThatOnlyWritesStillHearsOfAChange(t *testing.T) {
	from, to := []int{0, 1, 2}, []int{0, 1, 3}
	w := worldOf(t, 1, from)
	w.mustList(1)
	w.configure(to, from, 3)
	w.start(3)
	for i := range 6 {
		w.mustSwap(1, fmt.Sprint(i), 0, []byte("value"))
		w.run(lease / 4)
	}
	require.Equal(t, w.addresses(from...), w.members[1].Change().WaitingFor.Strings())
}

func TestChangeThatIsRolledBackHalfWayLeavesTheOldList(t *testing.T) {
	from, to := []int{0, 1, 2}, []int{0, 1, 3}
	w := worldOf(t, 1, from)
	r := w.renew(observer)
	w.configure(to, from, 0, 1, 3)
	for _, i := range []int{3, 0, 1} {
		w.restart(i)
	}
	w.members[2].wakeAt = w.now + lease/2 // a pause does not let the others move without it
	w.run(3 * lease)
	w.configure(from, nil, 0, 1)
	for _, i := range []int{2, 1, 0} {
		w.restart(i)
	}
	w.stopCleanly(3)
	w.run(lease)
	w.requireInForce(observer, from)
	require.Empty(t, w.members[observer].Change().To)
	require.Zero(t, w.counters().ListsChanged)
	w.requireUninterrupted(r)
}

func TestAVoterOfANewGroupThatLosesItsLeaderBeforeItOpensKeepsTheNewList(t *testing.T) {
	from, to := []int{0}, []int{1, 2}
	w := worldOf(t, 1, from)
	w.configure(to, from, 0, 1, 2)
	for _, i := range to {
		w.start(i)
		w.requireInForce(i, from)
	}
	w.stop(0)
	w.start(0)
	cutOff := w.members[1]
	w.await(lease/2, "a vote in the new group", cutOff.Voting)
	require.Equal(t, w.addresses(to...), cutOff.VotersInForce().Strings())
	w.isolate(1)
	w.await(lease, "the loss of the leader", func() bool { return !cutOff.Voting() })
	require.Equal(t, w.addresses(to...), cutOff.VotersInForce().Strings())
}

func TestNewVotersThatShareNoneWithTheOldFoundNoGroupOfTheirOwn(t *testing.T) {
	from, to := []int{3, 4, 5}, []int{0, 1, 2}
	w := worldOf(t, 1, from)
	w.mustSwap(observer, "key", 0, []byte("value"))
	w.configure(to, from, to...)
	w.isolate(to...)
	for _, i := range to {
		w.start(i)
	}
	require.ErrorContains(t, w.call(0, patientList).Err, "takes every voter: no answer from d:1, e:1, f:1")
	w.route = nil
	w.awaitReady(0)
	require.Len(t, w.mustList(0), 1)
	require.Equal(t, uint64(1), w.counters().Founded)
}

func TestRestartOfAllVotersHalfWayThroughAChangeTakesBothLists(t *testing.T) {
	from, to := []int{0, 1, 2}, []int{1, 2, 3}
	for _, rolled := range [][]int{{0}, {1}, {1, 2}, {0, 1, 2}} {
		w := worldOf(t, 1, from)
		w.configure(to, from, append(rolled, 3)...)
		for _, i := range from {
			w.start(i)
		}
		for _, i := range from {
			require.ErrorContains(t, w.call(i, storecall.Call{}).Err, "takes every voter: no answer from d:1")
		}
		w.start(3)
		require.NoError(t, w.call(1, patientList).Err)
		require.Equal(t, uint64(2), w.counters().Founded)
		if len(rolled) == len(from) {
			w.requireInForce(1, to)
		} else {
			w.requireInForce(1, from)
		}
	}
}

func TestVotersWithNoListInCommonFoundNothing(t *testing.T) {
	w := newWorld(t, 1, 3, 1)
	w.configure([]int{0, 1, 2, 3}, nil, 2, 3)
	w.startAll()
	w.run(3 * lease)
	require.Zero(t, w.counters().Founded)
}

func TestVotersThatAreRolledWithoutTheFormerListOpenNoSecondGroup(t *testing.T) {
	from := []int{0, 1, 2}
	for _, to := range [][]int{{0, 1, 3}, {0, 1, 3, 4, 5}} {
		for seed := range effort[uint64](1, 4, 100) {
			w := worldOf(t, seed, from)
			w.stopCleanly(0)
			w.stopCleanly(1)
			w.run(lease + w.upTo(lease))
			w.configure(to, nil, to...)
			for _, i := range to {
				w.start(i)
			}
			require.Error(t, w.call(3, patientList).Err)
			require.Equal(t, w.addresses(2), w.members[0].Rivals().Strings())
			w.requireInForce(observer, from)

			w.stop(2)
			stoppedAt := w.now
			require.NoError(t, w.call(3, patientList).Err)
			require.Greater(t, w.now-stoppedAt, lease)
		}
	}
}

func TestMemberIsNotServedByAGroupWithOtherVoters(t *testing.T) {
	w := openWorld(t, 3, 1)
	w.configure([]int{0, 3}, nil, 3)
	w.start(3)
	err := w.call(3, storecall.Call{Key: "key", Value: []byte("value")}).Err
	require.EqualError(t, err, "the embedded store that answers has other voters: a:1, b:1, c:1")
	require.Empty(t, w.mustList(0))
}

func TestNothingChangesWhileALevel1ProcessRuns(t *testing.T) {
	for _, released := range []int{2, 3} {
		for _, change := range []func(*world){
			func(w *world) { w.members[1].lease = 2 * lease },
			func(w *world) { w.configure([]int{0, 1, 4}, []int{0, 1, 2}, 1) },
		} {
			w := newWorld(t, 1, 3, 2)
			w.members[released].level = 1
			w.startAll()
			w.run(lease + lease/10)
			r := w.renew(released)
			change(w)
			w.start(1)
			require.ErrorContains(t, w.call(1, patientList).Err, "an older release runs at "+w.members[released].address)
			require.Equal(t, w.addresses(released), w.members[1].Released().Strings())
			require.False(t, w.members[1].Voting())
			w.requireUninterrupted(r)
		}
	}
}

func TestNewGroupWaitsOutTheLongestLeaseThatTheOldOneAllowed(t *testing.T) {
	for longest := range 3 {
		w := newWorld(t, 1, 3, 1)
		w.members[longest].lease, w.members[3].lease = 3*lease, 30*lease
		w.startAll()
		require.Equal(t, 3*lease, w.call(3, patientList).LeaseCap)
		for i := range 3 {
			require.Equal(t, 3*lease, w.call(i, storecall.Call{Key: fmt.Sprint(i), Value: []byte{}}).LeaseCap)
		}
		for i := range 3 {
			w.start(i)
		}
		began := w.now
		w.await(lease, "all to vote", w.allVoting)
		w.members[longest].lease = lease // this does not shorten a wait that has begun
		w.start(longest)
		result := w.call((longest+1)%3, patientList)
		require.NoError(t, result.Err)
		require.Equal(t, lease, result.LeaseCap)
		require.InDelta(t, 3*lease+lease/100, w.now-began, float64(lease/100))
	}
}

func TestLeaderWithSixTimesItsFollowersLeaseCausesNoElections(t *testing.T) {
	w := newWorld(t, 1, 3, 1)
	w.members[0].lease = 6 * lease
	w.startAll()
	w.await(lease, "all to vote", w.allVoting)
	w.run(lease / 100)
	w.drop(func(_ *packet, m *message) bool {
		require.False(t, m.kind == kindPoll, "a follower has lost its leader")
		return false
	})
	w.run(12 * lease)
	require.True(t, w.members[0].Leading())
}

func TestFailoverFollowsTheShortestLease(t *testing.T) {
	w := newWorld(t, 1, 3, 1)
	w.members[0].lease, w.members[1].lease = 6*lease, 6*lease
	w.startAll()
	w.run(7 * lease)
	w.stop(0)
	require.NoError(t, w.call(3, storecall.Call{Timeout: lease / 5}).Err)
}

// An operator changes the voters of a randomRun again and again, whatever its faults.
type operator struct {
	*randomRun
	from, to []int
	dropping bool // it is in the second roll
}

func (o *operator) step() {
	everyone := o.random.Perm(len(o.members))
	stale := slices.IndexFunc(everyone, func(i int) bool { return o.members[i].hasStaleLists() })
	switch leader := o.leader(); {
	case stale >= 0:
		o.restartCleanly(everyone[stale], lease/2)
	case o.healed: // not in the middle of a roll, as a founding may need a voter that has yet to learn that it is one
		return
	case o.dropping:
		o.from, o.dropping = o.to, false
		o.to = slices.Sorted(slices.Values(everyone[:1+o.random.IntN(min(5, len(everyone)))]))
		o.configure(o.to, o.from, everyone...)
	case leader >= 0 && o.members[leader].voter.canServe() &&
		slices.Equal(o.members[leader].VotersInForce().Strings(), o.addresses(o.to...)):
		o.dropping = true
		o.configure(o.to, nil, everyone...)
	}
	o.after(o.upTo(lease), o.step)
}

func (m *member) hasStaleLists() bool {
	return m.Node != nil && m.voters != nil && (!slices.Equal(m.Voters, m.voters) || !slices.Equal(m.FormerVoters, m.former))
}

// restartCleanly has a member retire, stops it once it has, and starts it again after at most down.
func (r *randomRun) restartCleanly(i int, down time.Duration) {
	m, node := r.members[i], r.members[i].Node
	var check func()
	check = func() {
		switch {
		case m.Node != node:
		case !m.Retired():
			r.after(lease/50, check)
		default:
			r.stop(i)
			r.after(r.upTo(down), func() { r.start(i) })
		}
	}
	r.whenAwake(m, func() {
		r.retire(i)
		check()
	})
}

// The first voter has missed a whole change, so only the other two can tell it that a founding needs the new voters too.
func TestDelayedPollsOfEarlierProcessesHideNoListFromAFounder(t *testing.T) {
	from, to := []int{0, 1, 2}, []int{3, 4, 5}
	w := newWorld(t, 1, 3, 3)
	delayed := w.withhold(func(p *packet, m *message) bool { return p.to == 0 && m.kind == kindPoll })
	for _, i := range from {
		w.start(i)
	}
	w.run(lease + lease/10)

	w.isolate(0)
	w.start(0)
	w.run(2 * lease)
	w.configure(to, from, 1, 2, 3, 4, 5)
	for _, i := range []int{3, 4, 5, 1, 2} {
		w.restart(i)
	}
	w.run(2 * lease)
	w.requireInForce(3, to)

	w.isolate(from...)
	w.run(lease)
	w.drop(func(p *packet, m *message) bool {
		return slices.Contains(from, p.from) != slices.Contains(from, p.to) || m.kind != kindRaft
	})
	w.run(roundTrip)
	w.deliverAll(*delayed)
	w.run(lease / 4)
	w.isolate(from...)
	require.NoError(t, w.call(3, patientList).Err)
	require.Error(t, w.call(0, patientList).Err, "a second group serves")
}

// A group that is founded during a change begins with the voters of both lists, and any of them may come to lead it.
func TestRosterDoesNotShrinkToAVoterOutsideTheListInForce(t *testing.T) {
	from, to := []int{0}, []int{1}
	w := newWorld(t, 1, 0, 2)
	w.configure(to, from, 0, 1)
	w.startAll()
	w.await(lease, "a leader", w.members[1].Leading)
	w.stopCleanly(1)
	w.run(2 * lease)
	require.Equal(t, w.addresses(to...), w.members[0].VotersInForce().Strings())

	// The new list is in force, so its voter may go by that alone.
	w.isolate(0)
	w.configure(to, nil, 1)
	w.start(1)
	require.NoError(t, w.call(1, patientList).Err)
	require.Error(t, w.call(0, patientList).Err, "a second group serves")
}
