package main

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScriptWithoutAnInterpreterLineRuns(t *testing.T) {
	t.Parallel()
	script := writeFile(t, `echo "$0" "$1"; exit 4`)
	require.NoError(t, os.Chmod(script, 0o700))
	assert.Equal(t, script+" a b\n", newCluster(t).start("run", "x", "--", script, "a b").exits(4).stdout.String())
}

func TestCommandIgnoresTheSameSignalsAsItsCaller(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	ignorable := "HUP INT"
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		ignorable += " QUIT TERM PIPE USR1 USR2 ALRM TSTP TTIN TTOU"
	}
	for _, setup := range []string{":", `trap "" ` + ignorable} {
		const show = "grep -E 'SigIgn|SigBlk' /proc/self/status"
		printed := c.script("sh", setup+"; "+show+`; echo; "$0" run x -- `+show).start().exits(0).stdout.String()
		direct, underRun, _ := strings.Cut(printed, "\n\n")
		assert.Equal(t, direct+"\n", underRun, setup)
	}
}

func TestInterruptStopsTheCallingScript(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.hold("taken")
	for name, sign := range map[string]string{"free": "started", "taken": "waiting for"} {
		p := c.script("bash", `"$0" run `+name+` -- sh -c 'echo started >&2; exec sleep 60'; echo went on`).start()
		p.stderr.await(t, sign)
		require.NoError(t, syscall.Kill(-p.Process.Pid, syscall.SIGINT))
		assert.Empty(t, p.exits(bySignal).stdout.String(), name)
	}
}

func TestRunStartsItsCommandThoughFilesChangedWhileItWaited(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	self, err := os.Executable()
	require.NoError(t, err)
	program, err := os.ReadFile(self)
	require.NoError(t, err)
	install := func(t *testing.T, path, content string) {
		syscall.ForkLock.Lock() // a child forked meanwhile would keep the file open for writing, and so unfit to run
		defer syscall.ForkLock.Unlock()
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o700))
	}
	const oldJob, newJob = "#!/bin/sh\necho old", "#!/bin/sh\necho new"

	for name, test := range map[string]struct {
		command, removed, installed, content, want string
	}{
		"dmutex is deleted":                {"job", "dmutex", "other", "", "old\n"},
		"dmutex is replaced":               {"job", "dmutex", "dmutex", "#!/bin/sh\nexit 1", "old\n"},
		"the command moves along the PATH": {"job", "work", "bin/job", newJob, "new\n"},
		"the directory is made anew":       {"./job", "work", "work/job", newJob, "new\n"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			install(t, root+"/dmutex", string(program))
			install(t, root+"/work/job", oldJob)
			hold := c.hold(name)
			p := prepare(t, append(c.env, "PATH="+root+"/work:"+root+"/bin"), "run", name, "--", test.command)
			p.Path, p.Dir = root+"/dmutex", root+"/work"
			p.start().stderr.await(t, "waiting for")

			require.NoError(t, os.RemoveAll(filepath.Join(root, test.removed)))
			install(t, filepath.Join(root, test.installed), test.content)
			require.NoError(t, hold.Release())
			assert.Equal(t, test.want, p.exits(0).stdout.String())
		})
	}
}
