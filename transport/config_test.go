package transport

import (
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestABadConfigGetsItsCauseAndRemedy(t *testing.T) {
	const loopback, form = "127.0.0.1:0", "write host:port, as in 10.0.0.1:7000, app-0:7000 or [::1]:7000"
	good := newAuthority(t).config(t, "localhost")
	changed := func(change func(*tls.Config)) TCPConfig {
		config := good.Clone()
		change(config)
		return TCPConfig{TLS: config}
	}
	for _, c := range []struct {
		addr string
		cfg  TCPConfig
		want string
	}{
		{"", TCPConfig{}, form},
		{"localhost", TCPConfig{}, form},
		{"localhost:", TCPConfig{}, form},
		{"7000", TCPConfig{}, form},
		{"::1:7000", TCPConfig{}, form},
		{"tcp://localhost:7000", TCPConfig{}, form},
		{"localhost:70000", TCPConfig{}, "port from 0 to 65535"},
		{loopback, TCPConfig{Advertise: "app-0"}, `Advertise: "app-0" is not a host and a port`},
		{loopback, TCPConfig{Advertise: "a\x1b:1"}, `"a\x1b:1" has a space, a comma or a control character`},
		{loopback, TCPConfig{Advertise: strings.Repeat("a", 300) + ":1"}, "limit of 300"},
		{loopback, TCPConfig{Advertise: "0.0.0.0:7000"}, "is a wildcard"},
		{":0", TCPConfig{Secret: testSecret}, "set Advertise"},
		{"[::]:0", TCPConfig{Secret: testSecret}, "set Advertise"},
		{":0", TCPConfig{Advertise: loopback}, "set Secret or TLS, or else Insecure"},
		{loopback, TCPConfig{Secret: testSecret[:15]}, "has 15 bytes and needs at least 16"},
		{loopback, TCPConfig{OtherSecrets: [][]byte{testSecret}}, "OtherSecrets is set without Secret"},
		{loopback, TCPConfig{Secret: testSecret, OtherSecrets: [][]byte{testSecret, nil}}, "OtherSecrets[1] has 0 bytes"},
		{loopback, TCPConfig{Secret: testSecret, TLS: good}, "both Secret and TLS"},
		{loopback, TCPConfig{TLS: good, CurrentTLS: good.Clone}, "both TLS and CurrentTLS"},
		{loopback, TCPConfig{CurrentTLS: func() *tls.Config { return nil }}, "CurrentTLS returned nil"},
		{loopback, changed(func(c *tls.Config) { c.Certificates = nil }), "needs a certificate"},
		{loopback, changed(func(c *tls.Config) { c.RootCAs = nil }), "set RootCAs"},
		{loopback, changed(func(c *tls.Config) { c.InsecureSkipVerify = true }), "would trust any peer"},
		{loopback, changed(func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 }), "below TLS 1.3"},
	} {
		_, err := ListenTCP(c.addr, c.cfg)
		require.ErrorContains(t, err, c.want, "address %q", c.addr)
		require.NotContains(t, err.Error(), string(testSecret[:15]))
	}
}

func TestAddrIsTheAdvertisedAddressWithTheRealPort(t *testing.T) {
	for want, advertise := range map[string]string{"127.0.0.1:%d": "", "App-0:%d": " App-0:0\n"} {
		m := listenAt(t, " 127.0.0.1:0 ", TCPConfig{Advertise: advertise})
		require.Equal(t, fmt.Sprintf(want, m.listener.Addr().(*net.TCPAddr).Port), m.Addr())
	}
}

func TestIPv6Works(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this host has no IPv6 loopback:", err)
	}
	require.NoError(t, probe.Close())
	for _, cfg := range []TCPConfig{{}, {Secret: testSecret}, {TLS: newAuthority(t).config(t, "::1")}} {
		a, b := listenAt(t, "[::1]:0", cfg), listenAt(t, "[::1]:0", cfg).receiving()
		require.Regexp(t, `^\[::1\]:[1-9]\d*$`, a.Addr())
		a.reaches(t, b)
	}
}

func TestOnlyPlainTCPNeedsInsecureOffLoopback(t *testing.T) {
	// 0.0.0.0 is no loopback address, yet a dial to it stays on this host, and ends at the member's own listener.
	offLoopback := func(m *member) string { return strings.Replace(m.Addr(), "127.0.0.1", "0.0.0.0", 1) }
	plain := newMember(t, TCPConfig{})
	plain.Send(offLoopback(plain), nil)
	plain.awaitLog(t, zap.ErrorLevel, "set Secret or TLS, or else Insecure")
	require.Empty(t, plain.mailbox)

	for _, cfg := range []TCPConfig{{Insecure: true}, {Secret: testSecret}} {
		m := newMember(t, cfg)
		m.Send(offLoopback(m), nil)
		require.Equal(t, m.Addr(), m.next(t).from)
	}
}

func TestSendToAnAddressWithoutAPortShowsTheForm(t *testing.T) {
	m := newMember(t, TCPConfig{})
	m.Send("localhost", nil)
	require.Contains(t, m.logged(zap.ErrorLevel), "write host:port")
}
