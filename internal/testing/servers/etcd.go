package servers

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
)

// StartEtcd starts an etcd cluster with the default timing and no authentication. ctx bounds the call only.
func StartEtcd(ctx context.Context, size int) (*Cluster, error) {
	binary, err := exec.LookPath("etcd")
	if err != nil {
		return nil, notInstalled("etcd-server")
	}
	return start(ctx, "etcd", size, func(c *Cluster) error {
		c.probe = probeEtcd
		ports, err := c.freePorts(2 * size)
		if err != nil {
			return err
		}
		url := func(port int) string { return "http://" + address(port) }
		var members []string
		for i := range size {
			members = append(members, fmt.Sprintf("node%d=%s", i, url(ports[size+i])))
		}
		for i := range size {
			clientURL, peerURL := url(ports[i]), url(ports[size+i])
			c.nodes = append(c.nodes, &node{addr: address(ports[i]), command: []string{
				binary, "--name", fmt.Sprint("node", i), "--data-dir", c.DataDir(i),
				"--listen-client-urls", clientURL, "--advertise-client-urls", clientURL,
				"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
				"--initial-cluster", strings.Join(members, ","), "--initial-cluster-token", c.dir,
				"--pre-vote", "--auto-compaction-retention", "5m",
			}})
		}
		return nil
	})
}

// probeEtcd reads the metrics, which need no password when a test has turned authentication on.
func probeEtcd(ctx context.Context, addr string) role {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/metrics", nil)
	if err != nil {
		return unavailable
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return unavailable
	}
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body) // a truncated answer matches no role below
	switch {
	case bytes.Contains(metrics, []byte("\netcd_server_is_leader 1\n")):
		return leader
	case bytes.Contains(metrics, []byte("\netcd_server_has_leader 1\n")):
		return follower
	}
	return unavailable
}
