#!/usr/bin/env bash
# Shows that the tests can fail. For each bug below, the layers of tests run in turn, and the first to fail is reported.
# An argument, a regular expression, selects bugs by name. LAYERS, another, selects layers.
#
# All the bugs go into one temporary clone of HEAD, each behind a switch that the environment variable DMUTEX_BUG turns
# on. So each package's tests are built once, however many bugs there are.
set -euo pipefail

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git clone --quiet --shared -c advice.detachedHead=false "$(git rev-parse --show-toplevel)" "$copy"
cd "$copy"
export GOWORK=off

pattern=${1:-}
names=() directories=()

# bug NAME FILE OLD NEW replaces OLD with NEW, which must behave as OLD does unless BUG is true.
bug() {
  local name=$1 file=$2 old=$3 new=$4 number=${#names[@]} source
  [[ $(grep -cF -- "$old" "$file") == 1 ]] || { echo "$name: '$old' is not on exactly one line of $file" >&2; misfits=yes; }
  source=$(<"$file")
  printf '%s\n' "${source/"$old"/"${new//BUG/bug$number}"}" >"$file"
  cat >"${file%/*}/bug$number.go" <<EOF
$(grep -m1 '^package ' "$file")
import "os"
var bug$number = os.Getenv("DMUTEX_BUG") == "$number"
EOF
  names+=("$name") directories+=("${file%/*}")
}

# The algorithms and the election.
bug "A Maekawa voter votes twice" internal/algorithm/maekawa/voter.go \
  '!slices.ContainsFunc(later, c.blockedBy):' '(BUG || !slices.ContainsFunc(later, c.blockedBy)):'
bug "Ricart-Agrawala counts a reply to a withdrawn request" internal/algorithm/ricart/ricart.go \
  'own.stamp == stamp' '(own.stamp == stamp || BUG && own.stamp > stamp)'
bug "A ring writer does not wait for the readers" internal/algorithm/tokenring/tokenring.go \
  'case t.readers.Empty():' 'case BUG || t.readers.Empty():'
bug "The coordinator does not recall a cached lock" internal/algorithm/central/coordinator.go \
  'case c.wanted != wanted:' 'case !BUG && c.wanted != wanted:'
bug "A Bully peer declares victory without challenging" election/bully.go \
  'm.phase = challenging' 'if BUG { m.declareVictory() } else { m.phase = challenging }'

# The engine, the link and the hand-over.
bug "The link delivers past a gap" internal/link/inbound.go \
  'in.keep(p)' 'if BUG { in.delivered = end } else { in.keep(p) }'
bug "A grant skips the hand-over's gate" internal/handover/claims.go \
  '!n.conflictsWith(len(n.queue)):' '(BUG || !n.conflictsWith(len(n.queue))):'
bug "New holds start on a wanted grant" internal/engine/grant.go \
  '(!g.used || !g.wanted)' '(BUG || !g.used || !g.wanted)'
bug "Packets do not carry Lamport time" internal/grant/clock.go \
  'c.time.Observe(p.Time)' 'if !BUG { c.time.Observe(p.Time) }'
bug "Tokens are drawn past the end of a view's time" internal/grant/clock.go \
  'return c.time.Now() < maxTime' 'return BUG || c.time.Now() < maxTime'
bug "Also takes names in the order given" internal/engine/acquire.go \
  'slices.Sort(all)' 'if !BUG { slices.Sort(all) }'
bug "A try fails on a cached grant" internal/engine/lock.go \
  'if l.waitingWriters > 0 {' 'if BUG && l.cached { use[algorithm.Exclusive] = grant.FoundBusy }; if l.waitingWriters > 0 {'
bug "A member accepts a packet for another recipient" internal/member/packets.go \
  'return to == 0 ||' 'return BUG || to == 0 ||'

# Terms.
bug "The coordinator skips the deputy's note" internal/term/deputy.go \
  'func (d *deputy) noteGrant(e *entry) {' 'func (d *deputy) noteGrant(e *entry) { if BUG { return }'
bug "The coordinator does not wait for the deputy's acknowledgement" internal/term/deputy.go \
  'if d.phase >= confirming {' 'if !BUG && d.phase >= confirming {'
bug "A second hand-over forgets a silent member's names" internal/term/standin.go \
  'case e.mayHold:' 'case e.mayHold && !(BUG && e.kept):'
bug "The clock keeps the old epoch after an eviction" internal/term/term.go \
  'func (t *Term) Update(now time.Duration, view View) {' \
  'func (t *Term) Update(now time.Duration, view View) { if BUG { view.Epoch = 0 }'

# Clients.
bug "A client overlooks that the embedded store is a new one" internal/relay/calls.go \
  'm.storeID != k.storeID {' 'm.storeID != k.storeID && !BUG {'
bug "A relay overlooks that a client's call found a new embedded store" internal/member/relay.go \
  'if saysReplaced(result) &&' 'if !BUG && saysReplaced(result) &&'
bug "A client stays with a relay that fails its calls" internal/relay/calls.go \
  'c.failsCalls(p) &&' '!BUG && c.failsCalls(p) &&'
bug "A client is answered from a listing that began before it asked" internal/relay/proxy.go \
  'p.listAt = at' \
  'if p.listAt = at; BUG { p.listings[p.latestListing], p.waiting = append(p.listings[p.latestListing], p.waiting...), nil }'

# Semaphores.
bug "A semaphore has a slot beyond its size" internal/engine/semaphore.go \
  'p.nextSlot = (p.nextSlot + 1) % p.key.size' 'if p.nextSlot++; !BUG { p.nextSlot %= p.key.size }'
bug "A semaphore's try gives up at the first busy slot" internal/engine/semaphore.go \
  'p.blocked == p.key.size:' '(p.blocked == p.key.size || BUG && p.blocked > 0):'
bug "A semaphore's waiter stays at a busy slot while another is free" internal/engine/semaphore.go \
  'if state.progress == hopeful {' 'if state.progress == hopeful && !BUG {'
bug "A semaphore serves its latest waiter first" internal/engine/semaphore.go \
  'p.waiters.PushBack(&state.inPool)' 'if BUG { p.waiters.PushFront(&state.inPool) } else { p.waiters.PushBack(&state.inPool) }'
bug "A semaphore's waiter waits for a dead member's slot while another is free" internal/engine/semaphore.go \
  'e.timers.set(scout, after(e.now, e.config.ScoutPatience))' \
  'if !BUG { e.timers.set(scout, after(e.now, e.config.ScoutPatience)) }'
bug "A semaphore asks for all its slots at once" internal/engine/semaphore.go \
  'p.hopeful < p.waiting+p.blocked/2:' '(BUG || p.hopeful < p.waiting+p.blocked/2):'

# Watches.
bug "A watch answers before all its targets have" internal/watch/watch.go \
  'w.outcome == grant.EndedAlone ||' 'BUG || w.outcome == grant.EndedAlone ||'
bug "A watch does not follow the name to its next holder" internal/watch/watch.go \
  '(!w.started || w.question.Revoke == 0)' '(!w.started || w.question.Revoke == 0 && !BUG)'
bug "A watch shows a holder beside its successor" internal/engine/inquiry.go \
  'return h.Token < q.newestWrite ||' 'return !BUG && h.Token < q.newestWrite ||'
bug "A watch is not restarted in a new view" internal/engine/inquiry.go \
  'qs.toRestart = qs.all.Walk()' 'if !BUG { qs.toRestart = qs.all.Walk() }'
bug "An ended watch stays at its targets" internal/watch/message.go \
  'ws.end(ws.byOrigin[sender])' 'if !BUG { ws.end(ws.byOrigin[sender]) }'
bug "A dead member's watch stays at the coordinator" internal/watch/watch.go \
  'case w.from.member != ownEngine &&' 'case !BUG && w.from.member != ownEngine &&'
bug "A deposed coordinator answers a watch without its deputy" internal/watch/watch.go \
  'w.check != 0 {' 'w.check != 0 && !BUG {'

# Revocation.
bug "A revocation ignores the token" internal/engine/revoke.go \
  'entry.request.token == q.Revoke {' 'entry.request.token == q.Revoke || BUG && entry.request.state == Held {'
bug "A revoked hold's owner is not told" internal/engine/revoke.go \
  'e.host.Revoked(r, by)' 'if !BUG { e.host.Revoked(r, by) }'
bug "A revocation stops at the first of the readers that share a token" internal/engine/revoke.go \
  'if found.shared() {' 'if found.shared() && !BUG {'
bug "A revocation denies its work after a new view" internal/engine/inquiry.go \
  'if q.watchID != 0 &&' 'if !BUG && q.watchID != 0 &&'
bug "MaxHold counts from the request" internal/engine/acquire.go \
  'e.timers.set(r, after(e.now, o.maxHold))' 'e.timers.set(r, after(map[bool]time.Duration{false: e.now, true: r.since}[BUG], o.maxHold))'
bug "MaxHold never ends a hold" internal/engine/acquire.go \
  'o.maxHold > 0 {' 'o.maxHold > 0 && !BUG {'

# Leases, views and the embedded store.
bug "A lease counts from the reply" internal/membership/lease.go \
  'w.sentAt.add(lease.Trust())' 'w.sentAt.add(lease.Trust()); if BUG { own.trustedUntil = l.now.add(lease.Trust()) }'
bug "A lease ignores the wall clock" internal/membership/lease.go \
  'return max(min(until.Mono-now.Mono,' 'if BUG { now.Wall = 0 }; return max(min(until.Mono-now.Mono,'
bug "An observer evicts after half a lease" internal/membership/snapshot.go \
  'timing.Lease(o.lease).Expiry()' 'timing.Lease(o.lease).Expiry(); if BUG { o.expiresAt = (o.since + o.expiresAt) / 2 }'
bug "A joiner missing from an older listing is left out" internal/membership/snapshot.go \
  'case listingID > s.viewAfter ||' 'case BUG || listingID > s.viewAfter ||'
bug "A new embedded store opens at once" internal/raftstore/voter.go \
  'return v.joinedAt + timing.' 'if BUG { return v.joinedAt }; return v.joinedAt + timing.'
bug "A founder is content with a majority" internal/raftstore/founding.go \
  'len(v.joiners) < len(roster)-1 {' 'len(v.joiners) < len(roster)-1 && !(BUG && len(v.joiners) >= len(roster)/2) {'
bug "A founding leaves out the former voters" internal/raftstore/lists.go \
  'return union(l.voters, l.former) }' 'if BUG { return l.voters }; return union(l.voters, l.former) }'
bug "The roster shrinks to a voter whose answer a released founder has" internal/raftstore/reconfigure.go \
  'if founder.addr.Equal(v.self) ||' 'if BUG || founder.addr.Equal(v.self) ||'
bug "The roster shrinks to a voter outside the list in force" internal/raftstore/reconfigure.go \
  'if !list.Contains(v.self) {' 'if !BUG && !list.Contains(v.self) {'
bug "A founder takes an earlier process's lists for a voter's" internal/raftstore/polling.go \
  'p.answer.id == p.id &&' '(BUG || p.answer.id == p.id) &&'
bug "A leaving voter keeps its vote" internal/raftstore/reconfigure.go \
  'v.mayShrink() {' '!BUG && v.mayShrink() {'
bug "The voters change before all have both lists" internal/raftstore/reconfigure.go \
  'change.WaitingFor == nil {' '(BUG || change.WaitingFor == nil) {'
bug "A removed voter refuses votes and does not say what is committed" internal/raftstore/removal.go \
  'find(r.id); !votes {' 'find(r.id); !BUG && !votes {'
bug "A candidate commits another entry than the one that a refusal names" internal/raftstore/removal.go \
  'term == m.GetLogTerm()' '(BUG || term == m.GetLogTerm())'
bug "A lease ignores the voters' cap" internal/membership/environment.go \
  'if leaseCap <= 0 {' 'if BUG || leaseCap <= 0 {'
bug "A new embedded store waits out only its founder's lease" internal/raftstore/founding.go \
  'initial.roster.longestLease()' 'initial.roster.longestLease(); if BUG { initial.foundingWait = v.own.lease }'
bug "A listing misses a write that only a follower knows to be committed" internal/raftstore/server.go \
  'r.index > v.replica.state.index' '!BUG && r.index > v.replica.state.index'
bug "Busy voters depose a leader whose heartbeats lie unread" internal/raftstore/voter.go \
  '|| v.givesLeaderTime(m)' '|| !BUG && v.givesLeaderTime(m)'
bug "A renewal brings a deleted record back" internal/raftstore/renewals.go \
  'at, exists := s.locate(q.key)' 'at, exists := s.locate(q.key); if BUG && !exists { q.old = 0 }'
bug "An empty store starts from epoch one" internal/membership/viewwriter.go \
  'if w.snapshot.view == nil {' 'if !BUG && w.snapshot.view == nil {'
bug "A burst of views overtakes the clock" internal/membership/epoch.go \
  'return min(now+epochCost,' 'if BUG { return now }; return min(now+epochCost,'

# The driver.
bug "Shutdown leaves while a lock is held" internal/driver/shutdown.go \
  'd.member.Held() == 0 ||' 'BUG || d.member.Held() == 0 ||'
bug "Hold.Err does not read the clock" internal/driver/hold.go \
  '!h.lease.valid() {' '(BUG && h.lease.over() || !BUG && !h.lease.valid()) {'
bug "A hold that is lost during its revocation keeps nobody out of its handle" internal/driver/revoked.go \
  'h.revocation.Load() != nil' 'h.revocation.Load() != nil && (!BUG || h.Revoked())'

[[ ! ${misfits:-} ]] || exit 2
go build ./... # a bug that does not compile proves nothing

# Each suite is a layer, a package, and the arguments of its tests.
suites=(
  "exploration internal/algorithm -test.run ^TestEveryInterleaving"
  "exploration election -test.run ^TestEveryInterleaving"
  "seeds internal/testing/sim -test.run ^TestSeeds"
  "scripts internal/testing/sim -test.skip Seed"
  "unit OWN"
  "API dmutex"
  "chaos internal/testing/chaos"
)

# passes BUG PACKAGE ARGUMENT... stops at the first failing test or seed. A package without tests passes.
passes() {
  local binary=$copy/${2//\//-}.test
  [[ -e $binary ]] || go test -vet=off -c -o "$binary" "./$2" >/dev/null || exit 2
  [[ ! -e $binary ]] || (cd "$2" && DMUTEX_BUG=$1 "$binary" -test.failfast -test.timeout "${TIMEOUT:-10m}" "${@:3}") >test.log 2>&1
}

declare -A sound # the suites that are known to pass without a bug

# first_catcher BUG sets catcher to the first layer that fails.
first_catcher() {
  local suite layer package arguments
  for suite in "${suites[@]/OWN/${directories[$1]}}"; do
    read -r layer package arguments <<<"$suite"
    [[ $layer =~ ${LAYERS:-} ]] || continue
    [[ $layer != exploration || ${directories[$1]} == "$package"* ]] || continue
    [[ $package != internal/testing/sim || ${directories[$1]} != internal/driver ]] || continue # it has no real driver
    # shellcheck disable=SC2086 # the arguments are meant to split
    if ! passes "$1" "$package" $arguments; then
      if grep -q '^panic: test timed out' test.log; then layer+=", by a timeout"; fi
      if [[ ! ${sound[$suite]:-} ]] && ! passes none "$package" $arguments; then
        cat test.log >&2
        echo "the tests of $package fail without any bug" >&2
        exit 2
      fi
      sound[$suite]=yes catcher=$layer
      return
    fi
  done
  catcher='**none**' survivors=$((survivors + 1))
}

survivors=0
echo "| Bug | First caught by |"
echo "|---|---|"
for number in "${!names[@]}"; do
  if [[ ${names[number]} =~ $pattern ]]; then
    first_catcher "$number"
    echo "| ${names[number]} | $catcher |"
  fi
done
exit $((survivors > 0))
