#!/usr/bin/env bash
# Runs every fuzz target in turn, for the given time each (default 2m). Further arguments go to go test.
set -euo pipefail
cd "$(git rev-parse --show-toplevel)"

git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=: read -r file declaration; do
  package=./$(dirname "$file") target=${declaration#func }
  echo "== $package $target"
  go test "$package" -run '^$' -fuzz "^$target\$" -fuzztime "${1:-2m}" "${@:2}" </dev/null | tail -n 20
done
