//go:build unix && !released

package chaos

import (
	"embed"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/internal/testing/release"
)

//go:embed *.go
var sources embed.FS

const releasedMain = `package main

import "github.com/godmutex/go-dmutex/internal/testing/chaos"

func main() { chaos.Main(nil) }
`

// Released builds a member with the library of the last release. It takes a few seconds, so call it once in a test, and
// share the result among the subtests. Such a member can use only the embedded store.
//
// The member's own program is today's, copied over the release's, so that it understands today's harness. A file of
// this package that needs a later library therefore has the build constraint !released.
func Released(t testing.TB) Build {
	t.Helper()
	checkout := release.Checkout(t)
	dir := filepath.Join(checkout, "internal", "testing", "chaos")
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.CopyFS(dir, sources))
	require.NoError(t, os.CopyFS(filepath.Join(dir, "released"), fstest.MapFS{"main.go": {Data: []byte(releasedMain)}}))
	return Build{release.Build(t, checkout, "./internal/testing/chaos/released")}
}
