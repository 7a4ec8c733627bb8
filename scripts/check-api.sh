#!/usr/bin/env bash
# Fails if a published module has changed an exported name in a way that could break a program written against the last
# release. It checks the working tree. Before it gives a pass, it proves on a copy of the release that it can fail.
set -euo pipefail
cd "$(dirname "$0")/.."

apidiff=golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

GOBIN=$work go install "$apidiff"
mkdir "$work/release"
git archive "$(cat internal/testing/release/commit.txt)" | tar -x -C "$work/release"

quietly() { "$@" 2>"$work/log" || { cat "$work/log" >&2; return 1; }; }

# record TREE MODULE_FOLDER FILE writes down a module's API. Outside the workspace, the root's pattern stops at the nested
# modules. Those need the workspace, to be compiled against the root beside them.
record() (
  cd "$1/$2" || return
  [[ $2 != . ]] || export GOWORK=off
  quietly "$work/apidiff" -m -w "$3" "$(GOWORK=off go list -m)"
)

# breaks TREE MODULE_FOLDER prints the incompatible changes since the release. apidiff itself exits with 0 either way.
breaks() {
  record "$1" "$2" "$work/new.api" && quietly "$work/apidiff" -m -incompatible "$work/release/$2/released.api" "$work/new.api"
}

status=0
while read -r module; do
  record "$work/release" "$module" released.api
  changes=$(breaks "$PWD" "$module")
  if [[ -n $changes ]]; then
    printf 'The module in %s breaks the last release:\n%s\n' "$module" "$changes" >&2
    status=1
  else
    echo "The module in $module is compatible with the last release."
  fi
done < <(cd "$work/release" && find . -name go.mod -not -path '*/internal/*' -printf '%h\n' | sort)

rm "$work/release/dmutex/dmutextest/dmutextest.go"
echo 'package dmutextest' >"$work/release/dmutex/dmutextest/empty.go"
if [[ $(breaks "$work/release" .) != *'Expire: removed'* ]]; then
  echo "The check is broken: it did not notice that dmutextest.Expire was removed from a copy of the release." >&2
  status=1
fi
exit "$status"
