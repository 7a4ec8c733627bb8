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

# Go's test cache skips the layers that a change cannot reach.
layers=(
  "exploration: ./internal/algorithm ./election -run ^TestEveryInterleaving"
  "seeds: ./internal/testing/sim -run ^TestSeeds"
  "scripts: ./internal/testing/sim -skip Seed"
  "unit: ./internal/link ./internal/engine ./internal/raftstore"
  "API: ./dmutex"
  "chaos: ./internal/testing/chaos"
)

first_to_fail() {
  for layer in "${layers[@]}"; do
    # shellcheck disable=SC2086 # the arguments are meant to split
    go test -failfast -timeout 3m ${layer#*:} >test.log 2>&1 || { echo "${layer%%:*}"; return; }
  done
}

pattern=${1:-}
survivors=0

# bug NAME FILE OLD NEW
bug() {
  local name=$1 file=$2 old=$3 new=$4 original layer
  [[ $name =~ $pattern ]] || return 0
  [[ $(grep -cF -- "$old" "$file") == 1 ]] || { echo "$name: '$old' is not on exactly one line of $file" >&2; exit 2; }
  original=$(<"$file")
  printf '%s\n' "${original/"$old"/"$new"}" >"$file"
  go build ./... # a bug that does not compile proves nothing
  layer=$(first_to_fail)
  printf '%s\n' "$original" >"$file"
  [[ $layer ]] || survivors=$((survivors + 1))
  echo "| $name | ${layer:-**none**} |"
}

if [[ $(first_to_fail) ]]; then
  cat test.log >&2
  echo "the tests fail without any bug" >&2
  exit 2
fi
echo "| Bug | First caught by |"
echo "|---|---|"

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
bug "A grant skips the hand-over's gate" internal/engine/grant.go \
  ' && !l.claims.block(g.mode)' ''
bug "New holds start on a wanted grant" internal/engine/grant.go \
  '(!g.used || !g.wanted) && ' ''
bug "Packets do not carry Lamport time" internal/engine/traffic.go \
  's.clock.Observe(sentAt)' '_ = sentAt'
bug "Tokens are drawn past the end of a view's time" internal/engine/token.go \
  'return s.clock.Now() < maxTime' 'return true'
bug "Also takes names in the order given" internal/engine/request.go \
  'slices.Sort(all)' ''
bug "A try fails on a cached grant" internal/engine/probe.go \
  'if l.waitingWriters > 0 {' 'if l.waitingWriters > 0 || l.cached { found[algorithm.Exclusive] = foundBusy'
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
bug "Shutdown leaves while a lock is held" dmutex/shutdown.go \
  'n.member.Held() == 0 ||' 'true ||'
bug "Hold.Err does not read the clock" dmutex/hold.go \
  'h.node.member.Check(h.node.lock()) // right at once after a pause' 'h.node.lock()'

exit $((survivors > 0))
