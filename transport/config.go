package transport

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/setting"
)

// TCPConfig configures [ListenTCP] and [DialTCP]. The zero value gives plain TCP, which works on loopback only.
type TCPConfig struct {
	// Advertise is the host and port at which others reach this member. It defaults to the listen address, and is
	// required if that is a wildcard such as ":7000". Port 0 stands for the port listened on. DialTCP takes none.
	Advertise string

	// Secret turns on mutual TLS 1.3 with keys derived from it: whoever knows it is heard, and nobody else. It must be
	// at least 16 bytes, the same bytes on every member. Make it random, as anyone who reaches the port can test
	// guesses offline.
	Secret []byte

	// OtherSecrets are accepted from peers as well as Secret, but never presented. They let a running group change its
	// secret in three rolling restarts: add the new one here, then swap it with Secret, then drop the old one.
	OtherSecrets [][]byte

	// TLS, instead of Secret, turns on mutual TLS 1.3 with your own certificates. It needs this member's certificate,
	// valid for both server and client use and for the advertised host (or for ServerName, if that is set), and the
	// group's authority in RootCAs or ClientCAs. Whoever has a certificate from that authority is heard.
	//
	// With DialTCP, the certificate needs to be valid only for client use. The peer's is checked against the host that
	// was dialled. If that is a load balancer, set ServerName to a name that every member's certificate has.
	//
	// Clients' certificates are verified whatever ClientAuth says. InsecureSkipVerify is accepted only together with
	// VerifyConnection or VerifyPeerCertificate, which must then verify both servers and clients.
	TLS *tls.Config

	// CurrentTLS, instead of TLS, is for certificates and authorities that are renewed while the program runs. It is
	// called once at the start and then for each new connection, perhaps concurrently, and must be quick. Its result must
	// meet the rules of TLS. Connections that are already open stay so.
	CurrentTLS func() *tls.Config

	// Insecure allows plain TCP to listen on and to dial addresses other than loopback. Anyone who reaches the port can
	// then pose as a member. It has no effect with Secret or TLS.
	Insecure bool

	// Logger hears of refused peers as errors, and of unreachable ones as warnings, both at a bounded rate. A slow
	// logger delays no message. If it is nil, the transport uses the logger of the node that it is given to, and until
	// then writes errors to standard error.
	Logger *zap.Logger
}

// A hostPort is a TCP address that is well formed, but not resolved.
type hostPort struct {
	host string
	port int
}

func parseHostPort(addr string) (hostPort, error) {
	if len(addr) > maxAddress {
		return hostPort{}, fmt.Errorf("an address of %d bytes is over the limit of %d", len(addr), maxAddress)
	}
	host, portText, splitErr := net.SplitHostPort(strings.TrimSpace(addr))
	port, portErr := strconv.ParseUint(portText, 10, 16)
	var fault string
	switch {
	case splitErr != nil || portText == "":
		fault = "is not a host and a port"
	case portErr != nil:
		fault = "needs a port from 0 to 65535"
	case strings.ContainsFunc(host, func(r rune) bool { return r == ' ' || r == ',' || !unicode.IsPrint(r) }):
		fault = "has a space, a comma or a control character in its host"
	default:
		return hostPort{host, int(port)}, nil
	}
	return hostPort{}, fmt.Errorf("%q %s: write host:port, as in 10.0.0.1:7000, app-0:7000 or [::1]:7000", addr, fault)
}

func (a hostPort) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

func (a hostPort) isWildcard() bool {
	ip, err := netip.ParseAddr(a.host)
	return a.host == "" || err == nil && ip.Unmap().IsUnspecified()
}

// advertised returns the address by which a member that listens on listen is known.
func (cfg TCPConfig) advertised(listen hostPort) (hostPort, error) {
	if strings.TrimSpace(cfg.Advertise) == "" {
		if listen.isWildcard() {
			return hostPort{}, setting.Errorf("%q is a wildcard: set %s to the host:port at which others reach "+
				"this member", listen, setting.Wording{Library: "Advertise", Command: setting.Advertise.Command})
		}
		return listen, nil
	}
	advertise, err := parseHostPort(cfg.Advertise)
	if err != nil {
		return hostPort{}, setting.Errorf("%s: %w", setting.Advertise, err)
	}
	if advertise.isWildcard() {
		return hostPort{}, setting.Errorf("%s: %q is a wildcard: name the host at which others reach "+
			"this member", setting.Advertise, advertise)
	}
	return advertise, nil
}
