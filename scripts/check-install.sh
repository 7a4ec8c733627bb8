#!/usr/bin/env bash
# Installs the committed HEAD as a stranger would, and uses it: the README's program, each nested module, the command.
# It does so twice, from a git URL that points here, and from the module zips that the first round made.
set -euo pipefail

module=github.com/godmutex/go-dmutex
root=$(git rev-parse --show-toplevel)
commit=$(git -C "$root" rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Other people's modules come from the usual cache if they are in it. Ours must not get into that cache.
others="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
export GOWORK=off GOFLAGS='-modcacherw -trimpath' GONOSUMDB=$module GOBIN=$work/bin

new_module() {
  mkdir -p "$work/$round/$1" && cd "$work/$round/$1"
  go mod init "example.com/$1" 2>/dev/null
}

quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2; return 1; }; }

expect() {
  local want=$1 got
  shift
  got=$("$@")
  [[ $got == *"$want"* ]] || { echo "$round: '$*' printed '$got', without '$want'" >&2; return 1; }
}

# use_nested PATH CONSTRUCTOR: the module alone must bring a root that it compiles against.
use_nested() {
  new_module "$(basename "$1")"
  quietly go get "$module/$1@$version"
  cat >main.go <<GO
package main

import (
	"fmt"

	nested "$module/$1"
)

func main() { fmt.Printf("%T\n", nested.$2) }
GO
  sed "s/^func main/func readme/" "$work/readme.go" >readme.go
  echo 'func init() { readme() }' >>readme.go
  quietly go mod tidy
  expect "balance: 300" go run .
}

use_all() {
  new_module readme
  cp "$work/readme.go" main.go
  quietly go get "$module/dmutex@$version"
  expect "balance: 300" go run .
  installed=$(go list -m -f '{{.Version}}' $module)

  use_nested dmutex/store/etcd New
  use_nested dmutex/store/kubernetes New
  use_nested dmutex/store/zookeeper New
  use_nested dmutex/gocron NewLocker
  use_nested dmutex/prometheus NewCollector

  quietly go install "$module/cmd/dmutex@$version"
  expect "$installed" "$GOBIN/dmutex" --version
  rm "$GOBIN/dmutex"
  echo "installed $installed from $round"
}

git -C "$root" show HEAD:README.md | sed -n '/^package main$/,/^```$/p' | sed '$d' >"$work/readme.go"

round=git version=$commit
export GOMODCACHE=$work/git-cache GOPROXY=$others GONOPROXY=$module
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$root.insteadOf" GIT_CONFIG_VALUE_0=https://$module
use_all

round=zip version=$installed
export GOMODCACHE=$work/zip-cache GOPROXY=file://$work/git-cache/cache/download GOSUMDB=off
# With any pattern here, even "none", go get stops at the cached root and never asks the proxy for a nested module.
unset GONOPROXY GOPRIVATE
use_all
