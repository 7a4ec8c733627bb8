package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tests stand in for the kubelet. A pod is a copy of the test binary, on a loopback address of its own.

const (
	// podVariable holds a launch, in the environment of a test binary that is to be a pod.
	podVariable = "DMUTEX_TEST_POD"

	// These replace the manifests' ports, which a developer's machine may have in use on every address.
	httpPort, peerPort = ":8473", ":7473"
)

type launch struct {
	IP      string
	Account account
}

func TestMain(m *testing.M) {
	if os.Getenv(podVariable) == "" {
		os.Exit(m.Run())
	}
	var l launch
	err := json.Unmarshal([]byte(os.Getenv(podVariable)), &l)
	if err == nil {
		err = run(l.IP+httpPort, l.IP+peerPort, l.Account.openStore)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// A subnet is 250 loopback addresses. Pod app-N has the Nth.
type subnet string

func newSubnet() subnet { return subnet(fmt.Sprintf("127.%d.%d.", 1+rand.N(250), rand.N(250))) }

func (s subnet) ip(ordinal int) string { return string(s) + strconv.Itoa(ordinal+1) }

// resolve stands in for the cluster's DNS, and changes the port.
func (s subnet) resolve(addrs string) string {
	addrs = regexp.MustCompile(`app-\d\.app-peers`).ReplaceAllStringFunc(addrs, func(host string) string {
		return s.ip(int(host[len("app-")] - '0'))
	})
	return regexp.MustCompile(`:7000\b`).ReplaceAllString(addrs, peerPort)
}

type pod struct {
	t       *testing.T
	spec    podSpec
	ip      string
	env     map[string]string
	cmd     *exec.Cmd
	logPath string
}

func (n *namespace) startPod(network subnet, ordinal int) *pod {
	self, err := os.Executable()
	require.NoError(n.t, err)
	name := fmt.Sprint("app-", ordinal)
	p := &pod{t: n.t, spec: n.pod, ip: network.ip(ordinal), cmd: exec.Command(self), logPath: filepath.Join(n.t.TempDir(), "log")}
	encoded, err := json.Marshal(launch{IP: p.ip, Account: n.account})
	require.NoError(n.t, err)
	p.env, p.cmd.Env = n.environment(name, p.ip), []string{podVariable + "=" + string(encoded)}
	for name, value := range p.env {
		p.env[name] = network.resolve(value)
		p.cmd.Env = append(p.cmd.Env, name+"="+p.env[name])
	}

	output, err := os.Create(p.logPath)
	require.NoError(n.t, err)
	defer output.Close()
	p.cmd.Stderr, p.cmd.SysProcAttr = output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(n.t, p.cmd.Start())
	n.t.Cleanup(func() {
		_, _ = p.cmd.Process.Kill(), p.cmd.Wait() // both fail if the pod has been stopped
		if n.t.Failed() {
			n.t.Logf("the log of %s at %s:\n%s", name, p.ip, p.log())
		}
	})
	return p
}

func (p *pod) log() string {
	text, err := os.ReadFile(p.logPath)
	assert.NoError(p.t, err)
	return string(text)
}

func (p *pod) url(path string) string { return "http://" + p.ip + httpPort + path }

func (p *pod) isReady() bool {
	response, err := client.Get(p.url(p.spec.Containers[0].ReadinessProbe.HTTPGet.Path))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (p *pod) preStop() time.Duration {
	return time.Duration(p.spec.Containers[0].Lifecycle.PreStop.Sleep.Seconds) * time.Second
}

// terminate sends SIGTERM, and expects a clean exit within what preStop has left of the grace period.
func (p *pod) terminate() {
	assert.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	grace := time.Duration(p.spec.TerminationGracePeriodSeconds)*time.Second - p.preStop()
	kill := time.AfterFunc(grace, func() { _ = p.cmd.Process.Kill() }) // Wait reports it
	defer kill.Stop()
	assert.NoError(p.t, p.cmd.Wait(), "the exit of the pod at %s", p.ip)
}
