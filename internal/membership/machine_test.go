package membership

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
	"github.com/godmutex/go-dmutex/internal/timing"
	"github.com/godmutex/go-dmutex/internal/wire"
)

func atEachLevel(t *testing.T, test func(t *testing.T, w *world)) {
	for _, level := range []int{BaseLevel, TermsLevel} {
		t.Run(fmt.Sprint("level ", level), func(t *testing.T) { test(t, newWorld(t, level)) })
	}
}

func withLease(lease time.Duration) func(*Config) {
	return func(c *Config) { c.Settings.Lease = lease }
}

// terms returns how many have begun.
func (w *world) terms() (n int) {
	for _, view := range w.views {
		if view.Term != nil && view.Term.ID == view.ID {
			n++
		}
	}
	return n
}

func TestAMessageOfAnUnknownKindIsIgnoredWhateverItsFields(t *testing.T) {
	atEachLevel(t, func(t *testing.T, w *world) {
		w.group("a")
		p := w.at("a")
		calls := p.machine.store.lastCallID
		for _, unknown := range []kind{0, kindCount, 1 << 40} {
			for _, fields := range []func(*wire.Writer){
				func(*wire.Writer) {},
				func(w *wire.Writer) { w.String("no epoch") },
				func(w *wire.Writer) { w.Uint(MaxEpoch); w.String("") },
			} {
				encoded := wire.NewWriter()
				encoded.Uint(uint64(unknown))
				fields(encoded)
				require.NoError(t, p.machine.Receive(p.time(), "x", encoded.Record()))
			}
		}
		require.Equal(t, calls, p.machine.store.lastCallID)
	})
}

func TestAWelcomeNamesTheNewcomerThatKnocked(t *testing.T) {
	atEachLevel(t, func(t *testing.T, w *world) {
		w.group("a")
		// c cannot reach a, and is sent a copy of everything for b.
		w.cut[[2]string{"c", "a"}] = true
		c := w.start("c")
		w.run(testLease / 10)
		w.copies = map[string]string{"b": "c"}
		w.start("b")
		w.await(testLease, func() bool {
			require.Empty(t, c.machine.applicant.welcomedAt)
			return len(w.members()) == 2
		})
	})
}

func TestAStoreThatIsStillStartingCausesNoWarning(t *testing.T) {
	atEachLevel(t, func(t *testing.T, w *world) {
		p, neverServed := w.start("a"), w.start("b")
		p.storeDown, neverServed.storeDown = true, true
		w.run(2 * testLease)
		p.storeDown = false
		w.await(testLease, func() bool { return p.open })
		require.Empty(t, p.warnings)

		p.storeDown = true
		w.run(testLease / 4)
		require.Equal(t, []string{"store call failed"}, p.warnings)

		w.run(timing.Lease(testLease).JoinPatience())
		require.Equal(t, []string{"store call failed"}, neverServed.warnings)
	})
}

func TestAStarvedMemberKeepsItsLeaseAndIsAccusedOfNoCut(t *testing.T) {
	for _, starved := range []string{"a", "b", "e"} {
		t.Run(starved, func(t *testing.T) {
			atEachLevel(t, func(t *testing.T, w *world) {
				w.group("a", "b", "c", "d", "e")
				w.at(starved).lateBy = testLease / 10
				for range 200 {
					w.run(testLease / 10)
					for _, p := range w.processes {
						require.Zero(t, p.lapses)
						require.False(t, p.machine.cuts.suspects())
					}
					require.Greater(t, w.at(starved).machine.LeaseLeft(w.at(starved).time()), testLease/4)
				}
				require.NotContains(t, w.office(), starved)
				require.LessOrEqual(t, w.terms(), 2)
			})
		})
	}
}

func TestAJoinAndALeaveReadANumberOfRecordsThatIsLinearInTheGroup(t *testing.T) {
	const size, soon = 40, 40 * time.Millisecond
	w := newWorld(t, TermsLevel)
	w.group(addresses(size)...)
	everybodyKnows := func() {
		for _, p := range w.processes {
			if !p.dead {
				require.Equal(t, w.view(), p.view)
			}
		}
	}

	w.recordsRead = 0
	newcomer := w.start("newcomer")
	w.run(soon)
	require.Len(t, w.members(), size+1)
	everybodyKnows()
	newcomer.leave()
	w.run(soon)
	require.Len(t, w.members(), size)
	everybodyKnows()
	require.Less(t, w.recordsRead, 12*size)
}

func TestAMemberThatMissesAChangeOfViewCatchesUpByTheNextBeacon(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.group("a", "b", "c", "d")
	w.cut[[2]string{"a", "d"}] = true
	w.start("e")
	w.run(testLease / 4)
	require.Len(t, w.at("d").view.Members, 5)
}

func TestAListingThatAChangeOfViewHasOvertakenDoesNotTakeTheMemberBack(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.group("a", "b", "c")
	c := w.at("c")
	c.listingDelay = testLease / 3
	for i := range 20 {
		w.start(fmt.Sprint("n", i))
		w.run(testLease / 20)
		require.Equal(t, w.view(), c.view)
	}
	require.Zero(t, c.lapses)
}

func TestFoundersElectTheLastOfThem(t *testing.T) {
	for _, election := range []string{"bully", "ring"} {
		w := newWorld(t, TermsLevel)
		w.defaults.Founders, w.defaults.Settings.Election = 4, election
		for _, addr := range []string{"b", "d", "a", "c"} {
			w.start(addr)
		}
		w.run(3 * testLease)
		require.Equal(t, []string{"d", "c"}, w.office())
		require.Equal(t, 1, w.terms())
	}
}

func TestBothElectionsChooseTheBestCandidate(t *testing.T) {
	random := newWorld(t, TermsLevel).random
	for size := 1; size < 30; size++ {
		var candidates []candidate
		for _, i := range random.Perm(size) {
			member := Member{Key: fmt.Sprint("key", i), Addr: fmt.Sprint(i), Priority: random.IntN(3) - 1}
			candidates = append(candidates, candidate{Member: member, standing: standing(random.IntN(3))})
		}
		require.Equal(t, best(candidates).Key, elect("bully", candidates))
		require.Equal(t, best(candidates).Key, elect("ring", candidates))
	}
}

func TestAProcessThatKeepsCrashingIsGivenNoOffice(t *testing.T) {
	for name, addr := range map[string]func(int) string{
		"on one address": func(int) string { return "z" },
		"on new ones":    func(i int) string { return fmt.Sprint("z", i) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, TermsLevel)
			w.group("a", "b", "c")
			for i := range 30 {
				p := w.start(addr(i), func(c *Config) { c.Priority = 9 })
				w.run(testLease * 3 / 10)
				p.dead = true
				require.Equal(t, []string{"a", "b"}, w.office())
			}
		})
	}
}

func TestALoneCoordinatorStopsRelyingOnAProcessThatKeepsCrashing(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.group("a")
	for i := range 30 {
		p := w.start(fmt.Sprint("z", i))
		w.run(testLease * 3 / 10)
		p.dead = true
	}
	require.EqualValues(t, 1, w.at("a").machine.Counters().DeputiesNamed)
}

func TestASlowMemberDoesNotWinItsOfficeBackByPriority(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.defaults.Settings.Lease = 5 * time.Second
	preferred := w.start("z", func(c *Config) { c.Priority = 1 })
	w.group("a", "b", "c")
	preferred.stutter(400 * time.Millisecond)
	w.await(5*time.Second, func() bool { return w.office()[0] != "z" })
	w.run(100 * time.Second)
	require.Equal(t, []string{"c", "b"}, w.office())
	require.Equal(t, 2, w.terms())
}

func TestTermsGetLongerWhenEveryMemberIsSlow(t *testing.T) {
	const leases = 60
	w := newWorld(t, TermsLevel)
	w.group("a", "b", "c", "d", "e")
	for _, p := range w.processes {
		w.after(time.Duration(w.random.Int64N(int64(testLease/4))), func() { p.stutter(testLease / 4) })
	}
	views := len(w.views)
	w.run(leases * testLease)
	require.Less(t, w.terms(), leases/3)
	require.Less(t, len(w.views)-views, leases)
	require.Equal(t, []string{"a", "b", "c", "d", "e"}, w.members())
}

func TestMembersWhoseLeasesDifferSixfoldWorkTogether(t *testing.T) {
	short := testLease
	for name, leases := range map[string][]time.Duration{
		"short watchers": {short, short, short, 6 * short},
		"long watchers":  {6 * short, 6 * short, 6 * short, short},
		"long deputy":    {short, 6 * short, 6 * short, short},
		"short deputy":   {6 * short, short, short, 6 * short},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, TermsLevel)
			for i, addr := range []string{"a", "b", "c", "d"} {
				w.start(addr, withLease(leases[i]))
				w.run(short)
			}
			w.run(2 * short)
			d := w.at("d")
			views, listedAt := len(w.views), d.machine.snapshot.listedAt
			w.run(20 * short)
			require.Len(t, w.views, views)
			require.Equal(t, listedAt, d.machine.snapshot.listedAt, "the beacons have kept it from listing")
			require.Equal(t, []string{"this member's lease differs from another's"}, d.warnings)

			d.dead = true
			w.await(leases[3]*13/10, func() bool { return len(w.members()) == 3 })
		})
	}
}

func TestTrustAndTimersFollowTheStoresCapWhileTheRecordHasTheOwnLease(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.leaseCap = testLease
	p := w.start("a", withLease(30*testLease))
	w.run(5 * testLease)
	require.Zero(t, p.lapses)
	require.Equal(t, timing.Lease(testLease), p.machine.Lease())
	require.Equal(t, 30*testLease, p.machine.snapshot.records[p.self].lease)

	w.leaseCap = testLease / 2
	w.run(testLease / 4)
	p.storeDown = true
	w.await(testLease*4/10, func() bool { return p.lapses == 1 })
}

func TestAViewThatMisstatesTheLeaseIsCorrected(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.defaults.Settings.Algorithm, w.defaults.Settings.Election = "maekawa", ""
	w.group("a")
	w.start("witness", func(c *Config) { c.Level, c.Witness = BaseLevel, true })
	other := w.start("b", withLease(testLease/2))
	w.run(testLease)
	require.Zero(t, w.view().Settings.Lease)

	// The witness evicts b while a is paused, and keeps the view's settings.
	other.dead = true
	w.run(testLease * 3 / 10)
	w.at("a").pausedUntil = w.now + testLease/2
	w.await(testLease/2, func() bool { return slices.Equal(w.members(), []string{"a"}) })
	require.Zero(t, w.view().Settings.Lease)
	w.run(testLease)
	require.Equal(t, testLease, w.view().Settings.Lease)
}

func TestALateRequestDoesNotAdmitAMemberThatHasLeft(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.group("a", "b", "c", "d")
	w.run(10 * latency) // just after the coordinator's listing
	d, key := w.at("d"), w.at("d").self
	d.leave()
	w.await(testLease/10, func() bool { return d.dead })
	views := len(w.views)
	d.machine.applicant.outbox.send(w.view().Members[0], message{kind: kindReady, epoch: w.view().Epoch, key: key})
	w.run(testLease)
	require.Len(t, w.views, views)
}

func TestAfterTheStoreIsEmptiedNoViewIsWrittenForTheLongestLease(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.group("a")
	long := w.start("b", withLease(4*testLease))
	w.run(testLease)
	long.storeDown, w.records = true, nil
	views := w.views
	w.views = nil
	w.await(5*testLease, func() bool { return w.view() != nil })
	require.Equal(t, 1, long.lapses)
	require.Greater(t, w.view().Epoch, views[len(views)-1].Epoch)
}

// If it left at once, its term would never open, and the next could not learn the dead coordinator's names from the deputy.
func TestASuccessorThatLeavesBeforeItHearsOfItsTermStillOpensIt(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.group("a", "b", "c", "d")
	successor := w.at("d")
	w.at("a").dead = true
	w.await(testLease/4, func() bool { return w.terms() == 2 })
	require.Equal(t, []string{"d"}, w.office())
	term := w.view().Term.ID
	require.NotEqual(t, term, successor.run, "the successor has heard of its term already")

	successor.leave()
	w.await(testLease/10, func() bool { return successor.open && successor.run == term })
	w.await(testLease/4, func() bool { return successor.dead })
}

// Others wait for the client's names until its record is gone, so it cannot wait for the first deletion to time out.
func TestALeavingClientRepeatsADeletionThatWentToADeadRelay(t *testing.T) {
	w := newWorld(t, TermsLevel)
	w.group("a", "b")
	client := w.start("c", func(c *Config) { c.Client = true })
	w.await(testLease, func() bool { return client.open })
	key := client.self
	hasRecord := func() bool { return slices.ContainsFunc(w.records, func(r store.Record) bool { return r.Key == key }) }

	// A call to a dead relay has no effect, and gets no reply.
	client.storeDown, client.loseReplies = true, func(storecall.Call) bool { return true }
	client.leave()
	w.run(latency)
	client.storeDown, client.loseReplies = false, nil
	require.True(t, hasRecord())

	w.await(2*timing.Lease(testLease).StoreOverlap(), func() bool { return !hasRecord() })
}
