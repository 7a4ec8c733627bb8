package dmutex_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportingTheLibraryPullsInOnlyTheseModules(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	require.NoError(t, err)
	require.Subset(t, []string{
		"github.com/godmutex/go-dmutex",
		"github.com/tinylib/msgp", "github.com/philhofer/fwd",
		"go.etcd.io/raft/v3", "google.golang.org/protobuf",
		"go.uber.org/zap", "go.uber.org/multierr",
	}, strings.Fields(string(out)))
	require.Contains(t, string(out), "go.etcd.io/raft/v3")
}
