//go:build unix

package chaos

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const firewall = `add table ip chaos
add set ip chaos cut { type ipv4_addr; }
add chain ip chaos input { type filter hook input priority 0; }
add rule ip chaos input ip saddr @cut drop`

// Namespaces returns a network in which each member has a network namespace, joined by a bridge in one more. None has
// a route out. Members go by host name, over TLS, and each new process of a member has a new IP address. A cut drops
// packets as they arrive, without a word to the sender.
//
// If the machine cannot make such a network the test is skipped, or fails if it runs as root with CI=true.
func Namespaces(t testing.TB, members int) Network {
	n := &namespaces{
		t: t, prefix: "dmutex-" + rand.Text()[:8], secret: []byte(rand.Text()), hostsPath: filepath.Join(t.TempDir(), "hosts"),
		ips: make([]netip.Addr, members), lastIP: netip.MustParseAddr("10.77.0.0"), filtering: map[int]bool{},
	}
	if err := n.build(); err != nil {
		if os.Geteuid() == 0 && os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("silent drops and new IP addresses are not tested: they need Linux, root, iproute2 and nftables: %v", err)
	}
	return n
}

type namespaces struct {
	t         testing.TB
	prefix    string
	secret    []byte
	hostsPath string
	ips       []netip.Addr
	lastIP    netip.Addr
	filtering map[int]bool
}

func (n *namespaces) name(member int) string { return fmt.Sprint(n.prefix, "-", member) }

func hostName(member int) string { return fmt.Sprintf("member-%d.test", member) }

func (n *namespaces) build() error {
	hub := n.prefix + "-hub"
	ports := "link add name hub up type bridge\n"
	for i := range n.ips {
		if err := n.add(n.name(i)); err != nil {
			return err
		}
		if err := n.nft(i, firewall); err != nil {
			return err
		}
		ports += fmt.Sprintf("link add name port%d master hub up type veth peer name eth0 netns %s\n", i, n.name(i))
	}
	if err := n.add(hub); err != nil {
		return err
	}
	return execute(ports, "ip", "-netns", hub, "-batch", "-")
}

func (n *namespaces) add(name string) error {
	err := execute("", "ip", "netns", "add", name)
	if err == nil {
		n.t.Cleanup(func() { assert.NoError(n.t, execute("", "ip", "netns", "delete", name)) })
	}
	return err
}

func (n *namespaces) endpoint(member int) endpoint {
	n.lastIP = n.lastIP.Next()
	script := fmt.Sprintf("link set dev lo up\nlink set dev eth0 up\naddress add %s/16 dev eth0\n", n.lastIP)
	if old := n.ips[member]; old.IsValid() {
		script = fmt.Sprintf("address delete %s/16 dev eth0\n%s", old, script)
	}
	require.NoError(n.t, execute(script, "ip", "-netns", n.name(member), "-batch", "-"))
	n.ips[member] = n.lastIP

	var hosts []byte
	for i, ip := range n.ips {
		if ip.IsValid() {
			hosts = fmt.Appendln(hosts, ip, hostName(i))
		}
	}
	require.NoError(n.t, os.WriteFile(n.hostsPath, hosts, 0o600))
	return endpoint{
		Listen: ":7000", Advertise: hostName(member) + ":7000", Secret: n.secret,
		// "ip netns exec" gives the process mounts of its own, so nobody else sees this /etc/hosts.
		Launcher: []string{
			"ip", "netns", "exec", n.name(member), "sh", "-c", `mount -n --bind "$0" /etc/hosts && exec "$@"`, n.hostsPath,
		},
	}
}

func (*namespaces) route(int, string) {}

func (n *namespaces) cut(from, to int) {
	require.NoError(n.t, n.nft(to, fmt.Sprintf("add element ip chaos cut { %s }", n.ips[from])))
	n.filtering[to] = true
}

func (n *namespaces) heal() {
	for member := range n.filtering {
		require.NoError(n.t, n.nft(member, "flush set ip chaos cut"))
	}
	clear(n.filtering)
}

func (n *namespaces) nft(member int, script string) error {
	return execute("", "ip", "netns", "exec", n.name(member), "nft", script)
}

func execute(input string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, output)
	}
	return nil
}
