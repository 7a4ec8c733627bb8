#!/usr/bin/env bash
# Runs every fuzz target of every module in turn, for the given time each (default 2m). Further arguments go to go test.
# TARGETS, a regular expression, selects targets by "directory name".
set -euo pipefail
cd "$(git rev-parse --show-toplevel)"

git grep --untracked -oE '^func Fuzz\w*' -- '*_test.go' | while IFS=: read -r file declaration; do
  directory=$(dirname "$file") target=${declaration#func }
  [[ "$directory $target" =~ ${TARGETS:-} ]] || continue
  echo "== $directory $target"
  # By default Go spends up to a minute on shrinking each input that reaches new code, which can use up a whole run.
  go test -C "$directory" -run '^$' -fuzz "^$target\$" -fuzztime "${1:-2m}" -fuzzminimizetime 100x "${@:2}" </dev/null | tail -n 20
done
