package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// postgresUser runs PostgreSQL and PgBouncer, which both refuse to run as root.
const postgresUser = "nobody"

// Postgres is a Cluster of one node that PostgreSQL's clients connect to: a primary, a standby or a PgBouncer.
type Postgres struct {
	*Cluster
	bin      string // the folder of PostgreSQL's programs
	password string // of the superuser
}

// StartPostgres starts a PostgreSQL server that asks for passwords. ctx bounds the call only.
func StartPostgres(ctx context.Context) (*Postgres, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if len(found) == 0 {
		return nil, notInstalled("postgresql")
	}
	p := Postgres{bin: filepath.Dir(found[len(found)-1]), password: rand.Text()}
	return p.startNode(ctx, "postgres", func(c *Cluster, port int) ([]string, error) {
		// The server's user must read the file, and the folder keeps all others out.
		if err := os.WriteFile(c.path("password"), []byte(p.password), 0o644); err != nil {
			return nil, err
		}
		return p.serverCommand(c, port), p.runTool(c, "initdb", "-D", c.DataDir(0), "--username=postgres",
			"--pwfile", c.path("password"), "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync")
	})
}

// startStandby starts a copy of p that streams its log. It is asynchronous until p's settings say otherwise.
func (p *Postgres) startStandby(ctx context.Context) (*Postgres, error) {
	return p.startNode(ctx, "standby", func(c *Cluster, port int) ([]string, error) {
		return p.serverCommand(c, port), p.runTool(c, "pg_basebackup", "-D", c.DataDir(0), "--dbname", p.URL(),
			"--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	})
}

// startPgBouncer starts a pooler in transaction mode in front of p, for the superuser. It has few server connections
// and uses them in turn, so that a client which relies on the state of a session fails at once.
func (p *Postgres) startPgBouncer(ctx context.Context) (*Postgres, error) {
	binary, err := exec.LookPath("/usr/sbin/pgbouncer")
	if err != nil {
		return nil, notInstalled("pgbouncer")
	}
	return p.startNode(ctx, "pgbouncer", func(c *Cluster, port int) ([]string, error) {
		_, serverPort, _ := net.SplitHostPort(p.nodes[0].addr) // made by address
		config := fmt.Appendf(nil, `[databases]
postgres = host=%[1]s port=%[2]s
[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %[4]s
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`, host, serverPort, port, c.path("users"))
		return []string{binary, c.path("pgbouncer.ini")}, errors.Join(
			os.WriteFile(c.path("users"), fmt.Appendf(nil, "%q %q\n", "postgres", p.password), 0o644),
			os.WriteFile(c.path("pgbouncer.ini"), config, 0o644))
	})
}

// startNode starts a node with p's programs and password. setUp writes the node's files, and returns its command.
func (p *Postgres) startNode(
	ctx context.Context, name string, setUp func(c *Cluster, port int) ([]string, error),
) (*Postgres, error) {
	cluster, err := start(ctx, name, 1, func(c *Cluster) error {
		c.user = postgresUser
		c.probe = func(ctx context.Context, addr string) role { return probePostgres(ctx, p.bin, addr) }
		ports, err := c.freePorts(1)
		if err != nil {
			return err
		}
		command, err := setUp(c, ports[0])
		c.nodes = []*node{{addr: address(ports[0]), command: command}}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Postgres{cluster, p.bin, p.password}, nil
}

func (p *Postgres) serverCommand(c *Cluster, port int) []string {
	return []string{
		filepath.Join(p.bin, "postgres"), "-D", c.DataDir(0), "-h", host, "-p", strconv.Itoa(port),
		"-c", "unix_socket_directories=", "-c", "max_connections=300",
		"-c", "dynamic_shared_memory_type=mmap", // so that a killed server leaves nothing in /dev/shm
	}
}

// runTool runs one of PostgreSQL's programs to its end, as the user of c.
func (p *Postgres) runTool(c *Cluster, name string, args ...string) error {
	tool, err := c.spawn(c.logPath(0), append([]string{filepath.Join(p.bin, name)}, args...))
	if err != nil {
		return err
	}
	if !tool.succeeds() {
		return fmt.Errorf("%s failed:\n%s", name, tail(c.logPath(0)))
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
