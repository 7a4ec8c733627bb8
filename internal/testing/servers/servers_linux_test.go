package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

const childVariable = "SERVERS_TEST_CHILD"

// rerun runs the calling test again in a child process, and returns its output.
func rerun(t *testing.T, env ...string) (string, error) {
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(append(os.Environ(), childVariable+"=1"), env...)
	output, err := child.CombinedOutput()
	return string(output), err
}

func TestAMissingServerSkipsExceptInCI(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		EtcdFor(t, 1)
		return
	}
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		output, _ := rerun(t, "PATH="+t.TempDir(), "CI="+ci) // the output has the verdict
		if !strings.Contains(output, want) || !strings.Contains(output, "etcd-server") {
			t.Errorf("with CI=%s, want %q and the package's name, got:\n%s", ci, want, output)
		}
	}
}

func TestAServerDiesWithItsParent(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		server := PostgresFor(t) // the hard case: a change of user clears the request to be killed
		fmt.Println("server", server.nodes[0].process.cmd.Process.Pid, server.dir)
		t.Fatal(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	output, err := rerun(t)
	if err == nil {
		t.Skip(output)
	}
	var pid int
	var dir string
	_, report, _ := strings.Cut(output, "\nserver ")
	if _, err := fmt.Sscan(report, &pid, &dir); err != nil {
		t.Fatal(output)
	}
	if err := poll(t.Context(), func() bool { return isDead(pid) }); err != nil {
		t.Fatalf("process %d outlived its parent", pid)
	}
	// Its own children leave when they notice, and may write as they go.
	if err := poll(t.Context(), func() bool { return os.RemoveAll(dir) == nil }); err != nil {
		t.Error(err)
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	cluster := EtcdFor(t, 1)
	pid := cluster.nodes[0].process.cmd.Process.Pid
	cluster.Pause(0)
	if err := cluster.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(cluster.dir); !errors.Is(err, os.ErrNotExist) || !isDead(pid) {
		t.Errorf("the folder gives %v, and the process is in state %c", err, state(pid))
	}
}

func TestAServerThatExitsIsReportedWithItsLog(t *testing.T) {
	_, err := start(t.Context(), "broken", 1, func(c *Cluster) error {
		c.probe = probeZooKeeper
		ports, err := c.freePorts(1)
		c.nodes = []*node{{addr: address(ports[0]), command: []string{"sh", "-c", "echo no room left"}}}
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "it exited") || !strings.Contains(err.Error(), "no room left") {
		t.Errorf("got %v", err)
	}
}
