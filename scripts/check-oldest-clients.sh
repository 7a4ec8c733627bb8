#!/usr/bin/env bash
# Tests the nested modules with the oldest clients that their go.mod files allow.
# go.work hides those versions, as it selects the newest that any of its modules asks for.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# use DIR... switches to a workspace of only those modules and the root.
use() {
  export GOWORK=$work/go.work
  sed -e '/^use (/,/^)/d' -e "s|=> \.$|=> $root|" "$root/go.work" >"$GOWORK"
  go work use "$root" "${@/#/$root/}"
}

# expect_required DIR CLIENT fails if the workspace has another version of CLIENT than the module in DIR requires.
expect_required() {
  local selected
  selected=$(go list -m "$2")
  grep -qxF "	$selected" "$root/$1/go.mod" || { echo "$1 would be tested with $selected, which is not the version that it requires" >&2; return 1; }
}

cd "$root"
use dmutex/prometheus
expect_required dmutex/prometheus github.com/prometheus/client_golang
go test ./dmutex/prometheus

use dmutex/store/{etcd,kubernetes,zookeeper} internal/testing/{servers,storetests}
expect_required dmutex/store/etcd go.etcd.io/etcd/client/v3
expect_required dmutex/store/kubernetes k8s.io/client-go
expect_required dmutex/store/zookeeper github.com/go-zookeeper/zk
go test -run '^Test(Etcd|EtcdNamesWhatItMayNotDo|Kubernetes|KubernetesSendsAWriteOnce.*|ZooKeeper)$' ./internal/testing/storetests "$@"
