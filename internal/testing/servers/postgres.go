package servers

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// Postgres is a Cluster of one PostgreSQL server.
type Postgres struct {
	*Cluster
	password string
}

// StartPostgres starts a PostgreSQL server that asks for passwords. ctx bounds the call only.
func StartPostgres(ctx context.Context) (*Postgres, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if len(found) == 0 {
		return nil, notInstalled("postgresql")
	}
	bin := filepath.Dir(found[len(found)-1])
	password := rand.Text()
	cluster, err := start(ctx, "postgres", 1, func(c *Cluster) error {
		c.user = "nobody" // PostgreSQL refuses to run as root
		c.probe = func(ctx context.Context, addr string) role { return probePostgres(ctx, bin, addr) }
		ports, err := c.freePorts(1)
		if err != nil {
			return err
		}
		c.nodes = []*node{{addr: address(ports[0]), command: []string{
			filepath.Join(bin, "postgres"), "-D", c.DataDir(0), "-h", host, "-p", strconv.Itoa(ports[0]),
			"-c", "unix_socket_directories=", "-c", "max_connections=300",
			"-c", "dynamic_shared_memory_type=mmap", // so that a killed server leaves nothing in /dev/shm
		}}}
		return initPostgres(c, bin, password)
	})
	if err != nil {
		return nil, err
	}
	return &Postgres{cluster, password}, nil
}

func initPostgres(c *Cluster, bin, password string) error {
	// The server's user must read it, and the folder keeps all others out.
	if err := os.WriteFile(c.path("password"), []byte(password), 0o644); err != nil {
		return err
	}
	initdb, err := c.spawn(c.logPath(0), []string{
		filepath.Join(bin, "initdb"), "-D", c.DataDir(0), "--username=postgres", "--pwfile", c.path("password"),
		"--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync",
	})
	if err != nil {
		return err
	}
	if !initdb.succeeds() {
		return fmt.Errorf("initdb failed:\n%s", tail(c.logPath(0)))
	}
	return nil
}

// URL returns the connection string of the superuser.
func (p *Postgres) URL() string { return p.URLFor("postgres", p.password) }

// URLFor returns the connection string of a role.
func (p *Postgres) URLFor(role, password string) string {
	return fmt.Sprintf("postgres://%s@%s/postgres?sslmode=disable", url.UserPassword(role, password), p.nodes[0].addr)
}

func probePostgres(ctx context.Context, bin, addr string) role {
	_, port, _ := net.SplitHostPort(addr) // made by address
	if exec.CommandContext(ctx, filepath.Join(bin, "pg_isready"), "-h", host, "-p", port, "-U", "postgres").Run() != nil {
		return unavailable
	}
	return leader
}
