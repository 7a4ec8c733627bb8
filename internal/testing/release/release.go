// Package release builds programs from the last released commit, so that tests can run them beside the current code.
// The file commit.txt names that commit, for these tests and for scripts/check-api.sh.
package release

import (
	"archive/zip"
	"bytes"
	_ "embed" // for commit.txt
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed commit.txt
var commit string

// Checkout returns a temporary copy of the released commit, taken from the history of the repository in which the test
// runs. Without that history, as in a shallow clone or a module zip, the test is skipped, or fails if CI=true.
func Checkout(t testing.TB) (dir string) {
	t.Helper()
	archive, err := archiveCommit()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("the last release is not tested: that needs git and the project's history: %v", err)
	}
	require.NoError(t, err)
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	require.NoError(t, err)
	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, files))
	return dir
}

func archiveCommit() ([]byte, error) {
	// In a subfolder, git would archive only that folder.
	root, err := output(exec.Command("git", "rev-parse", "--show-toplevel"))
	if err != nil {
		return nil, err
	}
	return output(exec.Command("git", "-C", strings.TrimSpace(string(root)), "archive", "--format=zip", strings.TrimSpace(commit)))
}

// Build compiles a main package of a checkout, such as "./cmd/dmutex", and returns the path of the program. The build
// tag "released" is set, so that a file copied into the checkout can leave out what needs a later version.
func Build(t testing.TB, checkout, pkg string) (program string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), filepath.Base(pkg))
	build := exec.Command("go", "build", "-buildvcs=false", "-tags=released", "-o", program, pkg)
	build.Dir, build.Env = checkout, append(os.Environ(), "GOWORK=off")
	_, err := output(build)
	require.NoError(t, err)
	return program
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return stdout, nil
}
