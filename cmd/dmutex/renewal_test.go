//go:build unix

package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
)

// An identity is a certificate and its key.
type identity struct {
	parsed          *x509.Certificate
	private         ed25519.PrivateKey
	certPEM, keyPEM string
}

// issue returns an identity for 127.0.0.1 that issuer has signed, or an authority if issuer is nil.
func issue(t *testing.T, issuer *identity, changes ...func(*x509.Certificate)) *identity {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	for _, change := range changes {
		change(template)
	}
	if issuer == nil {
		issuer = &identity{parsed: template, private: private}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.parsed, public, issuer.private)
	require.NoError(t, err)
	parsed, err := x509.ParseCertificate(certDER)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return &identity{
		parsed: parsed, private: private,
		certPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		keyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
}

func forAnotherHost(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 2)} }

func newFiles(t *testing.T, member, authority *identity) security {
	return security{cert: writeFile(t, member.certPEM), key: writeFile(t, member.keyPEM), ca: writeFile(t, authority.certPEM)}
}

func (s security) overwrite(t *testing.T, cert, key, ca string) {
	for path, content := range map[string]string{s.cert: cert, s.key: key, s.ca: ca} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

func (s security) env() []string {
	return []string{
		"DMUTEX_GROUP=jobs", "DMUTEX_LEASE=" + lease.String(),
		"DMUTEX_TLS_CERT=" + s.cert, "DMUTEX_TLS_KEY=" + s.key, "DMUTEX_TLS_CA=" + s.ca,
	}
}

func TestUnusableRenewalIsLoggedOnceAndTheOldCertificateKept(t *testing.T) {
	ca, otherCA := issue(t, nil), issue(t, nil)
	old, renewed, foreign := issue(t, ca), issue(t, ca), issue(t, otherCA)
	early := issue(t, ca, func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Minute) })
	serverOnly := issue(t, ca, func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} })
	misnamed := issue(t, ca, forAnotherHost)
	for want, texts := range map[string][3]string{
		"is empty":                    {"", renewed.keyPEM, ca.certPEM},
		"is not PEM":                  {renewed.certPEM, renewed.keyPEM[:50], ca.certPEM},
		"does not match":              {renewed.certPEM, old.keyPEM, ca.certPEM},
		"--tls-cert .* in the middle": {renewed.certPEM + ca.certPEM[:99], renewed.keyPEM, ca.certPEM},
		"--tls-ca .* in the middle":   {renewed.certPEM, renewed.keyPEM, ca.certPEM + otherCA.certPEM[:99]},
		"unknown authority":           {foreign.certPEM, foreign.keyPEM, ca.certPEM},
		"not yet valid":               {early.certPEM, early.keyPEM, ca.certPEM},
		"incompatible key usage":      {serverOnly.certPEM, serverOnly.keyPEM, ca.certPEM},
		"not 127.0.0.1":               {misnamed.certPEM, misnamed.keyPEM, ca.certPEM},
	} {
		files := newFiles(t, old, ca)
		core, logged := observer.New(zap.ErrorLevel)
		r, err := newRenewer(files.certificateFiles(), "127.0.0.1", zap.New(core))
		require.NoError(t, err)

		files.overwrite(t, texts[0], texts[1], texts[2])
		for range 2 {
			assert.Equal(t, old.parsed.Raw, r.latest().certificate.Leaf.Raw, want)
		}
		r.backlog.Flush(t.Context())
		require.Equal(t, 1, logged.Len(), want)
		assert.Regexp(t, want, logged.All()[0].ContextMap()["error"])

		require.NoError(t, os.Remove(files.key))
		assert.Equal(t, old.parsed.Raw, r.latest().certificate.Leaf.Raw, want)
		files.overwrite(t, renewed.certPEM, renewed.keyPEM, ca.certPEM)
		assert.Equal(t, renewed.parsed.Raw, r.latest().certificate.Leaf.Raw, want)
	}
}

func TestABlockedLoggerHoldsUpNoHandshake(t *testing.T) {
	ca, unblock := issue(t, nil), make(chan struct{})
	defer close(unblock)
	files, renewed := newFiles(t, issue(t, ca), ca), issue(t, ca)
	core, _ := observer.New(zap.InfoLevel)
	logger := zap.New(core, zap.Hooks(func(zapcore.Entry) error { <-unblock; return nil }))
	r, err := newRenewer(files.certificateFiles(), "127.0.0.1", logger)
	require.NoError(t, err)
	files.overwrite(t, renewed.certPEM, renewed.keyPEM, ca.certPEM)
	require.Equal(t, renewed.parsed.Raw, r.latest().certificate.Leaf.Raw)
}

func TestKeyFromAPipeIsReadOnce(t *testing.T) {
	ca := issue(t, nil)
	member := issue(t, ca)
	files := newFiles(t, member, ca)
	files.key = filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(files.key, 0o600))
	go func() { assert.NoError(t, os.WriteFile(files.key, []byte(member.keyPEM), 0)) }()
	r, err := newRenewer(files.certificateFiles(), "127.0.0.1", zap.NewNop())
	require.NoError(t, err)
	assert.Equal(t, member.parsed.Raw, r.latest().certificate.Leaf.Raw)
}

func TestServeAndAWaitingRunMoveToANewAuthorityWithoutARestart(t *testing.T) {
	t.Parallel()
	oldCA, newCA := issue(t, nil), issue(t, nil)
	old, renewed := issue(t, oldCA), issue(t, newCA)
	voters := freePorts(t, "127.0.0.1", 2)
	env := func(files security) []string { return append(files.env(), "DMUTEX_VOTERS="+voters[0]+","+voters[1]) }
	files := newFiles(t, old, oldCA)
	run := prepare(t, env(files), "run", "--listen", "127.0.0.1:0", "x", "--", "echo", "ran").start()
	prepare(t, env(files), "serve", "--listen", voters[0]).start().stderr.await(t, "waiting for the voters")
	stillServesTheOld := func() {
		p := prepare(t, env(newFiles(t, old, oldCA)), "status", voters[0]).start()
		<-p.done
		assert.Contains(t, p.stdout.String(), "VOTER", p.stderr.String())
	}
	stillServesTheOld()

	files.overwrite(t, renewed.certPEM, old.keyPEM, oldCA.certPEM+newCA.certPEM)
	stillServesTheOld()

	files.overwrite(t, renewed.certPEM, renewed.keyPEM, newCA.certPEM)
	prepare(t, env(newFiles(t, renewed, newCA)), "serve", "--listen", voters[1]).start()
	assert.Equal(t, "ran\n", run.exits(0).stdout.String())

	trustsBoth := newFiles(t, old, &identity{certPEM: oldCA.certPEM + newCA.certPEM})
	refused := prepare(t, env(trustsBoth), "status", voters[0]).start().exits(exitUnavailable)
	assert.Contains(t, refused.stderr.String(), "does not accept this member's certificate")
}

func TestDiallerChecksTheAuthorityAndTheHostOfItsPeer(t *testing.T) {
	t.Parallel()
	ca := issue(t, nil)
	dialler := newFiles(t, issue(t, ca), ca)
	for want, peer := range map[string]*identity{
		"not 127.0.0.1": issue(t, ca, forAnotherHost), "unknown authority": issue(t, issue(t, nil)),
	} {
		addr := freePorts(t, "127.0.0.1", 1)[0]
		prepare(t, newFiles(t, peer, ca).env(), "serve", "--listen", addr, "--voters", addr).start().stderr.await(t, "waiting for")
		assert.Contains(t, prepare(t, dialler.env(), "status", addr).start().exits(exitUnavailable).stderr.String(), want)
	}
}

func TestOtherSecretsAreAccepted(t *testing.T) {
	t.Parallel()
	const second, third = "the second secret of three", "the third secret of three"
	addr := freePorts(t, "127.0.0.1", 1)[0]
	prepare(t, []string{secretVariable + "=" + secret}, "serve", "--group", "jobs", "--listen", addr, "--voters", addr,
		"--lease", "1s", "--other-secret-file", writeFile(t, second+"\r\n"), "--other-secret-file", writeFile(t, third),
	).start().stderr.await(t, "info ready")
	for presented, status := range map[string]int{second: 0, third: 0, "a secret that nobody knows": exitUnavailable} {
		env := []string{secretVariable + "=" + presented, "DMUTEX_OTHER_SECRET_FILE=" + writeFile(t, secret)}
		prepare(t, env, "status", "--group", "jobs", addr).start().exits(status)
	}
}
