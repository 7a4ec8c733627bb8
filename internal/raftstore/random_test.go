package raftstore

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	zapobserver "go.uber.org/zap/zaptest/observer"

	"github.com/godmutex/go-dmutex/dmutex/store"
	"github.com/godmutex/go-dmutex/internal/storecall"
)

// lossy returns a route that loses and reorders.
func lossy(w *world, loss float64, maxDelay time.Duration) func(*packet) []time.Duration {
	return func(*packet) []time.Duration {
		if w.random.Float64() < loss {
			return nil
		}
		return []time.Duration{w.upTo(maxDelay)}
	}
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

type renewals struct {
	lastAt  time.Duration // when the latest success was sent
	longest time.Duration // from sending one success to hearing of the next
}

// renew makes member i rewrite a record as a lease holder does, for as long as the world runs.
func (w *world) renew(i int) *renewals {
	key, r := w.members[i].address, &renewals{lastAt: w.now}
	created := w.call(i, storecall.Call{Key: key, Value: []byte("lease"), Timeout: 2 * w.lease})
	require.NoError(w.t, created.Err)
	version := created.Version
	var attempt, write func()
	attempt = func() {
		if wait := r.lastAt + w.lease/5 - w.now; wait > 0 {
			w.after(wait, attempt)
			return
		}
		write()
		w.after(w.lease/16, attempt)
	}
	write = func() {
		sentAt := w.now
		w.begin(i, storecall.Call{Key: key, Old: version, Value: []byte("lease")}, func(result storecall.Result) {
			if result.Err == nil {
				r.longest = max(r.longest, w.now-r.lastAt)
				version, r.lastAt = result.Version, sentAt
				if w.now >= sentAt+w.lease/5 {
					write() // the next renewal is overdue
				}
			}
		})
	}
	var reread func() // finds the version after a write whose every reply was lost
	reread = func() {
		w.begin(i, storecall.Call{}, func(result storecall.Result) {
			if at := slices.IndexFunc(result.Records, func(r store.Record) bool { return r.Key == key }); at >= 0 {
				version = max(version, result.Records[at].Version)
			}
		})
		w.after(w.lease/10, reread)
	}
	attempt()
	reread()
	return r
}

func TestRenewalsOutliveTheLeaderUnderLoss(t *testing.T) {
	var gaps []float64
	for seed := range effort[uint64](6, 60, 3000) {
		voters := 3 + 2*int(seed%2)
		w := newWorld(t, seed, voters, 1)
		w.lease = []time.Duration{100 * time.Millisecond, lease, time.Hour}[seed%3]
		w.startAll()
		w.run(w.lease * 3 / 2)
		w.route = lossy(w, 0.05, w.lease/100)
		r := w.renew(voters)
		w.run(w.upTo(w.lease))
		w.await(w.lease, "a leader", func() bool { return w.leader() >= 0 })
		w.stop(w.leader())
		w.run(w.lease)
		gap := float64(max(r.longest, w.now-r.lastAt)) / float64(w.lease)
		require.Less(t, gap, 0.8, "seed %d", seed)
		gaps = append(gaps, gap)
	}
	slices.Sort(gaps)
	n := len(gaps)
	t.Logf("Leases without a renewal: median %.2f, 99th percentile %.2f, worst %.2f", gaps[n/2], gaps[n*99/100], gaps[n-1])
}

// A step is one call of a random run, with its outcome.
type step struct {
	call       storecall.Call
	old        string // the value that call.Old is the version of; every value is written once
	result     storecall.Result
	begin, end time.Duration
	group      uint64 // the only one in which it may have taken effect
	token      uint64
	done       bool
}

func (s *step) certain() bool {
	return s.done && (s.result.Err == nil || errors.Is(s.result.Err, store.ErrConflict))
}

var randomKeys = [...]string{"x", "y"}

type values [len(randomKeys)]string

// storeModel is store.Store over values, which stand for their versions.
var storeModel = porcupine.Model{
	Init: func() any { return values{} },
	Step: func(state, input, _ any) (bool, any) {
		now, s := state.(values), input.(*step)
		if s.call.IsList() {
			var listed values
			for _, record := range s.result.Records {
				listed[slices.Index(randomKeys[:], record.Key)] = string(record.Value)
			}
			return listed == now, now
		}
		key := slices.Index(randomKeys[:], s.call.Key)
		matches := now[key] == s.old
		if matches {
			now[key] = string(s.call.Value)
		}
		return !s.certain() || matches == (s.result.Err == nil), now
	},
}

// A randomRun is a world under random calls and faults.
type randomRun struct {
	*world
	steps     []*step
	healed    bool
	mixed     bool                     // a process starts at either level
	cut       map[[2]int]time.Duration // links that are down, and until when
	appliedAt map[uint64]time.Duration // when a replica first applied each swap, by token
	digest    [sha256.Size]byte        // of every packet
}

func runRandomly(t *testing.T, seed uint64) *randomRun {
	w := newWorld(t, seed, []int{1, 2, 3, 3, 3, 4, 5, 5}[seed%8], 2)
	r := &randomRun{world: w, cut: make(map[[2]int]time.Duration), appliedAt: make(map[uint64]time.Duration)}
	core, logged := zapobserver.New(zap.ErrorLevel)
	w.afterEvent, w.logger = r.noteReceipts, zap.New(core)
	loss, stragglers := w.random.Float64()*0.1, w.random.Float64()*0.05
	maxDelay := 1 + w.upTo(lease/50)
	w.route = func(p *packet) (delays []time.Duration) {
		r.digest = sha256.Sum256(fmt.Appendf(r.digest[:], "%d %d %d %s", w.now, p.from, p.to, p.body))
		if r.healed {
			return []time.Duration{latency}
		}
		if w.random.Float64() >= loss && r.cut[[2]int{p.from, p.to}] <= w.now {
			delays = append(delays, w.upTo(maxDelay))
		}
		if w.random.Float64() < stragglers {
			delays = append(delays, w.upTo(4*lease))
		}
		return delays
	}
	switch seed / 8 % 4 {
	case 1:
		r.mixed = true
	case 2:
		o := &operator{randomRun: r, to: w.random.Perm(len(w.voters)), dropping: true}
		slices.Sort(o.to)
		w.configure(o.to, nil, w.random.Perm(len(w.members))...)
		w.after(2*lease, o.step)
	case 3:
		for _, m := range w.members {
			m.lease = lease/2 + w.upTo(lease)
		}
	}
	for i, m := range w.members {
		r.pickLevel(m)
		m.rate = 0.976 + 0.048*w.random.Float64()
		w.start(i)
		r.keepCalling(i)
	}
	for calm := 1 + w.upTo(4*lease); w.now < 20*lease; {
		w.run(w.upTo(calm) >> (6 * w.random.IntN(2))) // half of the faults come hard on the heels of another
		r.injectFault()
	}
	w.run(3 * lease) // the last faults end
	r.healed = true
	w.await(20*lease, "the end of the roll", func() bool { return !slices.ContainsFunc(w.members, (*member).hasStaleLists) })
	w.run(7 * lease)
	require.GreaterOrEqual(t, w.leader(), 0, "seed %d", seed)
	w.voters = w.members[w.leader()].VotersInForce().Strings()
	require.True(t, w.allVoting(), "seed %d", seed)
	for i := range w.members {
		if w.call(i, storecall.Call{}).Err != nil {
			require.NoError(t, w.call(i, storecall.Call{}).Err, "seed %d", seed)
		}
	}
	for _, entry := range logged.All() {
		// Only a level 1 voter that meets a shrunk roster may drop its replica, as isLeftBehind explains.
		require.True(t, r.mixed && w.counters().ShrinksProposed > 0, "seed %d: %v", seed, entry)
		require.Contains(t, entry.ContextMap()["error"], "does not leave one voter at each address", "seed %d", seed)
	}
	return r
}

func (r *randomRun) pickLevel(m *member) {
	if r.mixed {
		m.level = min(1+r.random.IntN(3), 2)
	}
}

func (r *randomRun) noteReceipts(m *member) {
	if m.voter == nil || m.voter.replica == nil {
		return
	}
	for _, receipt := range slices.Backward(m.voter.replica.state.receipts) {
		if _, known := r.appliedAt[receipt.token]; known {
			return
		}
		r.appliedAt[receipt.token] = r.now
	}
}

func (r *randomRun) injectFault() {
	i := r.random.IntN(len(r.members))
	if leader := r.leader(); leader >= 0 && r.random.IntN(3) == 0 {
		i = leader
	}
	m, span := r.members[i], r.upTo(3*lease)>>(4*r.random.IntN(2))
	restart := func() {
		r.stop(i)
		r.after(span/2, func() { r.start(i) })
	}
	r.pickLevel(m)
	switch r.random.IntN(9) {
	case 0:
		r.start(i)
	case 1:
		restart()
	case 2:
		r.whenAwake(m, func() { r.retire(i) })
		r.after(r.upTo(lease/5), restart)
	case 3:
		m.wakeAt = r.now + span
	case 4:
		for j := range r.members {
			r.cut[[2]int{i, j}], r.cut[[2]int{j, i}] = r.now+span, r.now+span
		}
	case 5, 6, 7:
		r.restartCleanly(i, 1+span)
	default:
		r.cut[[2]int{i, r.random.IntN(len(r.members))}] = r.now + span
	}
}

func (r *randomRun) keepCalling(i int) {
	m := r.members[i]
	var known [len(randomKeys)]store.Record
	var node *Node
	var next func()
	next = func() {
		if r.healed {
			return
		}
		r.after(r.upTo(lease/2), next)
		if m.Node == nil || m.wakeAt > r.now {
			return
		}
		if node != m.Node {
			node, known = m.Node, [len(randomKeys)]store.Record{}
		}
		s, key := &step{begin: r.now, group: m.client.group}, r.random.IntN(len(randomKeys))
		s.call.Timeout = 1 + r.upTo(lease)
		if choice := r.random.IntN(5); choice > 1 && s.group != 0 {
			s.call.Key, s.call.Old, s.old = randomKeys[key], known[key].Version, string(known[key].Value)
			if choice > 2 {
				s.call.Value = fmt.Append(nil, len(r.steps))
			}
		}
		r.steps = append(r.steps, s)
		r.begin(i, s.call, func(result storecall.Result) {
			s.result, s.end, s.done = result, r.now, true
			switch {
			case errors.Is(result.Err, storecall.ErrReplaced):
				clear(known[:])
			case result.Err != nil:
			case s.call.IsList():
				if s.group == 0 {
					s.group = m.client.group
				}
				clear(known[:])
				for _, record := range result.Records {
					known[slices.Index(randomKeys[:], record.Key)] = record
				}
			default:
				known[key] = store.Record{Version: result.Version, Value: s.call.Value}
			}
		})
		if !s.done {
			s.token = m.client.calls[len(m.client.calls)-1].token
		}
	}
	next()
}

// check verifies each group's history, and that one group's service ends a Lease before the next one's begins.
func (r *randomRun) check() error {
	type span struct{ firstReply, lastTrusted time.Duration }
	spans := make(map[uint64]span)
	histories := make(map[uint64][]porcupine.Operation)
	versions := make(map[string]int64) // by value
	observe := func(value []byte, version int64) bool {
		if _, ok := versions[string(value)]; !ok {
			versions[string(value)] = version
		}
		return versions[string(value)] == version
	}
	for _, s := range r.steps {
		if !s.certain() {
			continue
		}
		if s.result.Err == nil && s.call.Value != nil && !observe(s.call.Value, s.result.Version) ||
			slices.ContainsFunc(s.result.Records, func(r store.Record) bool { return !observe(r.Value, r.Version) }) {
			return fmt.Errorf("a value has two versions: %+v", s)
		}
		served, ok := spans[s.group]
		if !ok {
			served.firstReply = never
		}
		spans[s.group] = span{min(served.firstReply, s.end), max(served.lastTrusted, s.begin+s.result.LeaseCap*976/1000)} // on the fastest clock
	}
	for _, s := range r.steps {
		// A swap of unknown outcome may happen at any later time, or never, and searching through all of that takes
		// exponential time. The replicas tell which. A wrong hint could fail a good history, but not pass a bad one.
		end, happened := s.end, true
		if !s.certain() {
			end, happened = r.appliedAt[s.token]
		}
		if happened {
			op := porcupine.Operation{Input: s, Call: int64(s.begin), Return: int64(end)}
			histories[s.group] = append(histories[s.group], op)
		}
	}
	for group, a := range spans {
		for other, b := range spans {
			if gap := max(b.firstReply-a.lastTrusted, a.firstReply-b.lastTrusted); other != group && gap < 0 {
				return fmt.Errorf("a group served %v before the leases of another were over", -gap)
			}
		}
		if !porcupine.CheckOperations(storeModel, histories[group]) {
			return errors.New("a group's history is not linearizable")
		}
	}
	return nil
}

func TestRandomFaultsKeepTheStoreLinearizableAndGroupsALeaseApart(t *testing.T) {
	var total Counters
	var succeeded, conflicted, replaced int
	for seed := range effort[uint64](24, 32, 4000) {
		r := runRandomly(t, seed)
		require.NoError(t, r.check(), "seed %d", seed)
		c := r.counters()
		total.FoundedAnew += c.FoundedAnew
		total.VotersReplaced += c.VotersReplaced
		total.Shrinks += c.Shrinks
		total.ListsChanged += c.ListsChanged
		for _, s := range r.steps {
			switch {
			case s.done && s.result.Err == nil:
				succeeded++
			case errors.Is(s.result.Err, store.ErrConflict):
				conflicted++
			case errors.Is(s.result.Err, storecall.ErrReplaced):
				replaced++
			}
		}
	}
	t.Logf("%d calls succeeded, %d conflicted, %d met a new group; %+v", succeeded, conflicted, replaced, total)
	require.NotContains(t, []uint64{total.Shrinks, total.ListsChanged}, uint64(0))
	require.NotContains(t, []int{succeeded, conflicted, replaced, int(total.FoundedAnew), int(total.VotersReplaced)}, 0)
}

func TestSameSeedGivesTheSameBytes(t *testing.T) {
	for _, seed := range []uint64{2, 22} {
		first := runRandomly(t, seed).digest
		require.Equal(t, first, runRandomly(t, seed).digest)
		require.NotEqual(t, first, runRandomly(t, seed+8).digest)
	}
}
