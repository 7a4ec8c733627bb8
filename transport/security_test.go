package transport

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/setting"
)

type authority struct{ tls.Certificate }

// sign makes a certificate from template. The zero authority has it sign itself.
func (a authority) sign(t testing.TB, template *x509.Certificate) tls.Certificate {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template.NotAfter = time.Now().Add(time.Hour)
	if a.Leaf == nil {
		a.Leaf, a.PrivateKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.Leaf, public, a.PrivateKey)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func newAuthority(t testing.TB) authority {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "test"}, IsCA: true, BasicConstraintsValid: true}
	return authority{authority{}.sign(t, template)}
}

// config is the least that a user would write: it says nothing of verifying clients.
func (a authority) config(t testing.TB, host string) *tls.Config {
	template := &x509.Certificate{DNSNames: []string{host}}
	if ip := net.ParseIP(host); ip != nil {
		template = &x509.Certificate{IPAddresses: []net.IP{ip}}
	}
	pool := x509.NewCertPool()
	pool.AddCert(a.Leaf)
	return &tls.Config{Certificates: []tls.Certificate{a.sign(t, template)}, RootCAs: pool}
}

func TestAStrangerIsNotHeardAndBothLogsSayWhy(t *testing.T) {
	const host = "127.0.0.1"
	ours, theirs := newAuthority(t), newAuthority(t)
	secret, certified := TCPConfig{Secret: testSecret}, TCPConfig{TLS: ours.config(t, host)}
	foreign := TCPConfig{TLS: theirs.config(t, host)}
	foreign.TLS.RootCAs = certified.TLS.RootCAs // it trusts us, so only our check keeps it out
	lax := TCPConfig{TLS: certified.TLS.Clone()}
	lax.TLS.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return certified.TLS, nil }
	choosy := TCPConfig{TLS: &tls.Config{
		Certificates:       certified.TLS.Certificates,
		InsecureSkipVerify: true,
		VerifyConnection:   func(tls.ConnectionState) error { return errors.New("not on the list") },
	}}
	const rejected, unknown = "does not accept this member's certificate", "unknown authority"

	for name, c := range map[string]struct {
		dialler, acceptor         TCPConfig
		diallerSays, acceptorSays string
	}{
		"wrong secret": {TCPConfig{Secret: []byte("another secret, as long")}, secret,
			"the peer has a different secret", "does not accept this member's secret"},
		"no secret":             {TCPConfig{}, secret, "peer uses a shared secret", "peer uses plain TCP"},
		"no secret at acceptor": {secret, TCPConfig{}, "peer uses plain TCP", "peer uses a shared secret"},
		"secret or certificate": {secret, certified, "peer uses TLS certificates", "peer uses a shared secret"},
		"foreign client":        {foreign, certified, rejected, unknown},
		"foreign server":        {certified, foreign, unknown, rejected},
		"config for client":     {foreign, lax, rejected, unknown},
		"own verifier":          {certified, choosy, rejected, "not on the list"},
		"another host's":        {certified, TCPConfig{TLS: ours.config(t, "other")}, "x509", rejected},
	} {
		t.Run(name, func(t *testing.T) {
			dialler, acceptor := newMember(t, c.dialler), newMember(t, c.acceptor)
			dialler.Send(acceptor.Addr(), []byte("let me in"))
			dialler.awaitLog(t, zap.ErrorLevel, c.diallerSays)
			acceptor.awaitLog(t, zap.ErrorLevel, c.acceptorSays)
			require.Empty(t, acceptor.mailbox)
			require.NotContains(t, dialler.logged(zap.ErrorLevel)+acceptor.logged(zap.ErrorLevel), string(testSecret))
		})
	}
}

func TestAClientThatSkipsItsOwnCheckIsStillRefused(t *testing.T) {
	m := newMember(t, TCPConfig{Secret: testSecret})
	wrong, err := secretConfig([]byte("another secret, as long"))
	require.NoError(t, err)
	for want, certificates := range map[string][]tls.Certificate{
		"different secret": wrong.Certificates,
		"didn't provide":   nil,
	} {
		raw := rawDial(t, m.Addr())
		require.NoError(t, exchangeModes(raw, modeSecret, true))
		client := tls.Client(raw, &tls.Config{InsecureSkipVerify: true, Certificates: certificates})
		require.Empty(t, awaitHangUp(t, client))
		m.awaitLog(t, zap.ErrorLevel, want)
	}
}

func TestARepeatedRefusalIsLoggedOnce(t *testing.T) {
	m := newMember(t, TCPConfig{Secret: testSecret})
	for range 50 {
		raw := rawDial(t, m.Addr())
		require.Error(t, exchangeModes(raw, modePlain, true))
		awaitHangUp(t, raw)
	}
	m.awaitLog(t, zap.ErrorLevel, "plain TCP")
	require.NoError(t, m.Close())
	require.Equal(t, 1, m.logs.Len())
}

func TestTheUsersTLSConfigIsLeftAlone(t *testing.T) {
	config := newAuthority(t).config(t, "127.0.0.1")
	newMember(t, TCPConfig{TLS: config}).reaches(t, newMember(t, TCPConfig{TLS: config}))
	require.Zero(t, config.ClientAuth)
	require.Zero(t, config.ServerName)
}

func TestKeyDerivationIsFixed(t *testing.T) {
	key, err := secretKey(setting.Secret, testSecret)
	require.NoError(t, err)
	require.Equal(t, "dd91a7e0edd10e734e0f308dd0d449e8a92ca6e7edc14e0b1d4c92d3844325ae", hex.EncodeToString(key.Seed()))
}

func TestNeighbouringStepsOfASecretsChangeTalkAndOthersDoNot(t *testing.T) {
	old, next := testSecret, []byte("the next secret, also long")
	steps := []TCPConfig{
		{Secret: old},
		{Secret: old, OtherSecrets: [][]byte{next}},
		{Secret: next, OtherSecrets: [][]byte{old}},
		{Secret: next},
	}
	for i, diallerStep := range steps {
		for j, acceptorStep := range steps {
			dialler, acceptor := newMember(t, diallerStep), newMember(t, acceptorStep)
			if max(i-j, j-i) <= 1 {
				dialler.reaches(t, acceptor)
				continue
			}
			dialler.Send(acceptor.Addr(), nil)
			require.ErrorIs(t, dialler.awaitUnreachable(t, acceptor.Addr(), "secret"), ErrMisconfigured)
			require.Empty(t, acceptor.mailbox)
		}
	}
}

func TestNewConnectionsFollowARenewedAuthorityInBothRoles(t *testing.T) {
	const host = "127.0.0.1"
	old, renewed := newAuthority(t), newAuthority(t)
	var current atomic.Pointer[tls.Config]
	current.Store(old.config(t, host))
	m := newMember(t, TCPConfig{CurrentTLS: current.Load})
	connected := newMember(t, TCPConfig{TLS: old.config(t, host)})
	m.reaches(t, connected)

	current.Store(renewed.config(t, host))
	m.reaches(t, connected)
	m.reaches(t, newMember(t, TCPConfig{TLS: renewed.config(t, host)}))
	newMember(t, TCPConfig{TLS: renewed.config(t, host)}).reaches(t, m)

	stale := newMember(t, TCPConfig{TLS: old.config(t, host)})
	m.Send(stale.Addr(), nil)
	require.Error(t, m.awaitUnreachable(t, stale.Addr(), "unknown authority"))

	unsafe := renewed.config(t, host)
	unsafe.InsecureSkipVerify = true
	current.Store(unsafe)
	require.Error(t, m.awaitUnreachable(t, stale.Addr(), "would trust any peer"))
}
