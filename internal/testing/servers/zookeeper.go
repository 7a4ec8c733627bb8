package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
)

const (
	zooKeeperJar = "/usr/share/java/zookeeper.jar"
	loggerJar    = "/usr/share/java/slf4j-simple.jar"

	// The short tick allows sessions of one second, and has followers leave a silent leader after three.
	zooKeeperSettings = `tickTime=500
initLimit=40
syncLimit=6
maxSessionTimeout=60000
maxClientCnxns=0
admin.enableServer=false
clientPortAddress=` + host + "\n"
)

// StartZooKeeper starts a ZooKeeper ensemble, or a standalone server if size is one. ctx bounds the call only.
func StartZooKeeper(ctx context.Context, size int) (*Cluster, error) {
	java, err := exec.LookPath("java")
	if _, jarErr := os.Stat(zooKeeperJar); err != nil || jarErr != nil {
		return nil, notInstalled("zookeeper")
	}
	return start(ctx, "zookeeper", size, func(c *Cluster) error {
		c.probe = probeZooKeeper
		ports, err := c.freePorts(3 * size)
		if err != nil {
			return err
		}
		shared := zooKeeperSettings
		for i := 0; i < size && size > 1; i++ {
			shared += fmt.Sprintf("server.%d=%s:%d\n", i+1, address(ports[size+i]), ports[2*size+i])
		}
		for i := range size {
			dataDir, configPath := c.DataDir(i), c.path("node%d.cfg", i)
			config := fmt.Appendf(nil, "%sclientPort=%d\ndataDir=%s\n", shared, ports[i], dataDir)
			err := errors.Join(
				os.Mkdir(dataDir, 0o700),
				os.WriteFile(c.path("node%d/myid", i), []byte(strconv.Itoa(i+1)), 0o600),
				os.WriteFile(configPath, config, 0o600))
			if err != nil {
				return err
			}
			c.nodes = append(c.nodes, &node{addr: address(ports[i]), command: []string{
				java, "-Xmx512m", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
				"-cp", zooKeeperJar + ":" + loggerJar, "org.apache.zookeeper.server.quorum.QuorumPeerMain", configPath,
			}})
		}
		return nil
	})
}

// probeZooKeeper sends the one four-letter command that is allowed by default.
func probeZooKeeper(ctx context.Context, addr string) role {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return unavailable
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return unavailable
	}
	status, _ := io.ReadAll(conn) // a truncated answer matches no role below
	switch {
	case bytes.Contains(status, []byte("Mode: leader")), bytes.Contains(status, []byte("Mode: standalone")):
		return leader
	case bytes.Contains(status, []byte("Mode: follower")):
		return follower
	}
	return unavailable
}
