#!/usr/bin/env bash
# Makes every nested module require the root module at a tag, or at HEAD if none is given. See docs/releasing.md.
set -euo pipefail
cd "$(git rev-parse --show-toplevel)"

module=github.com/godmutex/go-dmutex
old=$(sed -n "s|^replace $module \(v[^ ]*\) => \.$|\1|p" go.work)
new=${1:-$(TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h)}

for file in $(git grep -lF "$module $old" -- '*go.mod'); do
  go mod edit -require="$module@$new" "$file"
done
go work edit -dropreplace="$module@$old" -replace="$module@$new=."
echo "the nested modules require $module $new"
