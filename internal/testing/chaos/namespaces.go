//go:build unix

package chaos

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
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
// A client's place on the bridge is taken by its balancer. The client itself has a namespace without any link, in which
// the balancer's port is the only one that is open.
//
// If the machine cannot make such a network the test is skipped, or fails if it runs as root with CI=true.
func Namespaces(t testing.TB, members int) Network {
	n, err := newNamespaces(t, members)
	if err != nil {
		t.Skip(err)
	}
	return n
}

// NamespacesOrProxy returns [Namespaces] where the machine can make them, and otherwise a [Proxy].
func NamespacesOrProxy(t testing.TB, members int) Network {
	n, err := newNamespaces(t, members)
	if err != nil {
		t.Log(err)
		return Proxy(t, members)
	}
	return n
}

func newNamespaces(t testing.TB, members int) (*namespaces, error) {
	n := &namespaces{
		listeners: newListeners(t), prefix: "dmutex-" + rand.Text()[:8], secret: []byte(rand.Text()),
		hostsPath: filepath.Join(t.TempDir(), "hosts"), ips: make([]netip.Addr, members), lastIP: netip.MustParseAddr("10.77.0.0"),
		filtering: map[int]bool{}, clients: map[int]string{},
	}
	if err := n.build(); err != nil {
		if os.Geteuid() == 0 && os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		return nil, fmt.Errorf("network namespaces are not tested: they need Linux, root, iproute2 and nftables: %w", err)
	}
	return n, nil
}

type namespaces struct {
	*listeners
	prefix    string
	secret    []byte
	hostsPath string
	lastIP    netip.Addr
	filtering map[int]bool
	clients   map[int]string // the namespace in which each runs

	mu  sync.Mutex // for the balancers, which read ips
	ips []netip.Addr
}

// port is where each member listens in its namespace, and each balancer in its client's.
const port = 7000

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
	if _, err := inNamespace(hub, net.Interfaces); err != nil { // as the balancers will have to
		return err
	}
	return execute(ports, "ip", "-netns", hub, "-batch", "-")
}

func (n *namespaces) add(name string) error {
	if err := execute("", "ip", "netns", "add", name); err != nil {
		return err
	}
	n.t.Cleanup(func() { assert.NoError(n.t, execute("", "ip", "netns", "delete", name)) })
	return execute("", "ip", "-netns", name, "link", "set", "dev", "lo", "up")
}

func (*namespaces) addr(member int) string { return fmt.Sprint(hostName(member), ":", port) }

func (n *namespaces) endpoint(member int) endpoint {
	n.lastIP = n.lastIP.Next()
	script := fmt.Sprintf("link set dev eth0 up\naddress add %s/16 dev eth0\n", n.lastIP)
	if old := n.ips[member]; old.IsValid() {
		script = fmt.Sprintf("address delete %s/16 dev eth0\n%s", old, script)
	}
	require.NoError(n.t, execute(script, "ip", "-netns", n.name(member), "-batch", "-"))
	n.mu.Lock()
	n.ips[member] = n.lastIP
	n.mu.Unlock()

	var hosts []byte
	for i, ip := range n.ips {
		if ip.IsValid() {
			hosts = fmt.Appendln(hosts, ip, hostName(i))
		}
	}
	require.NoError(n.t, os.WriteFile(n.hostsPath, hosts, 0o600))
	return endpoint{
		Listen: fmt.Sprint(":", port), Advertise: n.addr(member), Secret: n.secret,
		// "ip netns exec" gives the process mounts of its own, so nobody else sees this /etc/hosts.
		Launcher: []string{
			"ip", "netns", "exec", cmp.Or(n.clients[member], n.name(member)),
			"sh", "-c", `mount -n --bind "$0" /etc/hosts && exec "$@"`, n.hostsPath,
		},
	}
}

func (n *namespaces) balance(client int, b *balancer) string {
	n.clients[client] = n.name(client) + "-client"
	require.NoError(n.t, n.add(n.clients[client]))
	listener := n.listen(n.clients[client], fmt.Sprint("127.0.0.1:", port))
	n.accept(listener, func(in net.Conn) {
		b.connect(func(member int) {
			n.mu.Lock()
			target := netip.AddrPortFrom(n.ips[member], port)
			n.mu.Unlock()
			if out, err := inNamespace(n.name(client), func() (net.Conn, error) { return n.dial(target.String()) }); err == nil {
				n.splice(in, out)
			}
		})
	})
	return listener.Addr().String()
}

func (n *namespaces) expose(addr string) {
	for member := range n.ips {
		n.accept(n.listen(n.name(member), addr), func(in net.Conn) {
			if out, err := n.dial(addr); err == nil {
				n.splice(in, out)
			}
		})
	}
}

func (n *namespaces) listen(namespace, addr string) net.Listener {
	listener, err := inNamespace(namespace, func() (net.Listener, error) { return net.Listen("tcp", addr) })
	require.NoError(n.t, err)
	return listener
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
