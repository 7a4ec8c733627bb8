package servers

import (
	"bufio"
	"context"
	"io"
	"net"
	"os/exec"
	"strconv"
)

// StartRedis starts independent Redis servers that keep nothing on disk. ctx bounds the call only.
func StartRedis(ctx context.Context, size int) (*Cluster, error) {
	binary, err := exec.LookPath("redis-server")
	if err != nil {
		return nil, notInstalled("redis-server")
	}
	return start(ctx, "redis", size, func(c *Cluster) error {
		c.probe = probeRedis
		ports, err := c.freePorts(size)
		for _, port := range ports {
			c.nodes = append(c.nodes, &node{addr: address(port), command: []string{
				binary, "--bind", host, "--port", strconv.Itoa(port), "--save", "", "--appendonly", "no",
			}})
		}
		return err
	})
}

func probeRedis(ctx context.Context, addr string) role {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return unavailable
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, "PING\r\n"); err != nil {
		return unavailable
	}
	if reply, _ := bufio.NewReader(conn).ReadString('\n'); reply != "+PONG\r\n" {
		return unavailable
	}
	return leader
}
