#!/usr/bin/env bash
# Shows that the tests can fail. Each bug below changes one line in a temporary copy of HEAD. The layers of tests then
# run in turn, and the first to fail is reported. An argument, a regular expression, selects bugs by name.
set -euo pipefail

root=$(git rev-parse --show-toplevel)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git -C "$root" archive HEAD | tar -x -C "$copy"
cd "$copy"
export GOWORK=off GOFLAGS=-trimpath

# Go's test cache skips the layers that a change cannot reach, and each layer stops at its first failure.
layers=(
  "exploration: ./internal/algorithm ./election -run ^TestEveryInterleaving"
  "seeds: ./internal/testing/sim -run ^TestSeeds"
  "unit: $(go list ./internal/... | grep -v -e /internal/testing/ -e /internal/algorithm | xargs)"
  "scripts: ./internal/testing/sim -skip Seed"
  "API: ./dmutex"
  "chaos: ./internal/testing/chaos"
)

passes() {
  # shellcheck disable=SC2086 # the arguments are meant to split
  go test -vet=off -failfast -timeout 6m ${1#*:} >test.log 2>&1
}

pattern=${1:-}
survivors=0

# check_site NAME FILE OLD finds at once a bug that no longer fits the code.
check_site() {
  [[ $(grep -cF -- "$3" "$2") == 1 ]] || { echo "$1: '$3' is not on exactly one line of $2" >&2; exit 2; }
}

# try_bug NAME FILE OLD NEW
try_bug() {
  local name=$1 file=$2 old=$3 new=$4 original layer catcher=
  original=$(<"$file")
  printf '%s\n' "${original/"$old"/"$new"}" >"$file"
  go build "./${file%/*}" # a bug that does not compile proves nothing
  for layer in "${layers[@]}"; do
    passes "$layer" || { catcher=$layer; break; }
  done
  printf '%s\n' "$original" >"$file"

  if [[ ! $catcher ]]; then
    survivors=$((survivors + 1))
    catcher='**none**'
  elif ! passes "$catcher"; then # only the first time costs anything, thanks to the cache
    cat test.log >&2
    echo "the ${catcher%%:*} tests fail without any bug" >&2
    exit 2
  fi
  echo "| $name | ${catcher%%:*} |"
}

# bug NAME FILE OLD NEW passes a selected bug to the present action.
bug() {
  [[ ! $1 =~ $pattern ]] || "$action" "$@"
}

each_bug() {
  local action=$1
  bug "A Maekawa voter votes twice" internal/algorithm/maekawa/voter.go \
    ' && !slices.ContainsFunc(later, c.blockedBy):' ':'
  bug "Ricart-Agrawala counts a reply to a withdrawn request" internal/algorithm/ricart/ricart.go \
    'own.stamp == stamp' 'own.stamp >= stamp'
  bug "A ring writer does not wait for the readers" internal/algorithm/tokenring/tokenring.go \
    'case t.readers.Empty():' 'default:'
  bug "The coordinator does not recall a cached lock" internal/algorithm/central/coordinator.go \
    'case c.wanted != wanted:' 'case false:'
  bug "A Bully peer declares victory without challenging" election/bully.go \
    'm.phase = challenging' 'm.declareVictory()'
  bug "The link delivers past a gap" internal/link/inbound.go \
    'in.keep(p)' 'in.delivered = end'
  bug "A grant skips the hand-over's gate" internal/handover/claims.go \
    ' && !n.conflictsWith(len(n.queue)):' ':'
  bug "New holds start on a wanted grant" internal/engine/grant.go \
    '(!g.used || !g.wanted) && ' ''
  bug "Packets do not carry Lamport time" internal/grant/clock.go \
    'c.time.Observe(p.Time)' '_ = p.Time'
  bug "Tokens are drawn past the end of a view's time" internal/grant/clock.go \
    'return c.time.Now() < maxTime' 'return true'
  bug "Also takes names in the order given" internal/engine/acquire.go \
    'slices.Sort(all)' ''
  bug "A try fails on a cached grant" internal/engine/lock.go \
    'if l.waitingWriters > 0 {' 'if l.waitingWriters > 0 || l.cached { use[algorithm.Exclusive] = grant.FoundBusy'
  bug "A member takes a packet that is meant for another" internal/member/packets.go \
    'return to == 0 ||' 'return true ||'
  bug "The coordinator does not wait for the deputy's note" internal/term/deputy.go \
    'if d.phase >= confirming {' 'if false {'
  bug "A second hand-over forgets a silent member's names" internal/term/standin.go \
    'case e.mayHold:' 'case e.mayHold && !e.kept:'
  bug "The clock keeps the old epoch after an eviction" internal/member/locks.go \
    'l.term.Update(m.now.Mono, l.termView())' 'l.term.Update(m.now.Mono, term.View{Members: l.termView().Members})'
  bug "A lease counts from the reply" internal/membership/lease.go \
    'w.sentAt.add(lease.Trust())' 'l.now.add(lease.Trust())'
  bug "A lease ignores the wall clock" internal/membership/lease.go \
    ', until.Wall-now.Wall)' ')'
  bug "An observer evicts after half a lease" internal/membership/snapshot.go \
    'timing.Lease(o.lease).Expiry()' 'timing.Lease(o.lease).Expiry()/2'
  bug "A joiner missing from an older listing is left out" internal/membership/snapshot.go \
    'case listingID > s.viewAfter || ' 'case true || '
  bug "A new embedded store opens at once" internal/raftstore/voter.go \
    'v.joinedAt + timing.Lease(v.replica.state.foundingWait).FoundingWait()' 'v.joinedAt'
  bug "An empty store starts from epoch one" internal/membership/viewwriter.go \
    'if w.snapshot.view == nil {' 'if false {'
  bug "Shutdown leaves while a lock is held" internal/driver/shutdown.go \
    'd.member.Held() == 0 ||' 'true ||'
  bug "Hold.Err does not read the clock" internal/driver/hold.go \
    '!h.lease.valid() {' 'h.lease.over() {'
}

each_bug check_site
echo "| Bug | First caught by |"
echo "|---|---|"
each_bug try_bug
exit $((survivors > 0))
