//go:build unix

package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

// newCertificate returns the PEM of a certificate that is its own authority, and of its key.
func newCertificate(t *testing.T) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv6loopback}, DNSNames: []string{"localhost"},
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// selfSigned returns the environment for a new certificate.
func selfSigned(t *testing.T) []string {
	cert, key := newCertificate(t)
	path := writeFile(t, cert)
	return []string{"DMUTEX_TLS_CERT=" + path, "DMUTEX_TLS_CA=" + path, "DMUTEX_TLS_KEY=" + writeFile(t, key)}
}

func TestCertificatesAreReadAsWindowsSavesThem(t *testing.T) {
	cert, key := newCertificate(t)
	other, _ := newCertificate(t)
	saved := func(text string) string { return byteOrderMark + strings.ReplaceAll(text, "\n", "\r\n") }
	bundle := writeFile(t, saved(cert)+saved(other))
	s := security{cert: writeFile(t, saved(cert)), key: writeFile(t, saved(key)), ca: bundle}
	renewer, err := newRenewer(s.certificateFiles(), "localhost", zap.NewNop())
	require.NoError(t, err)
	both := x509.NewCertPool()
	require.True(t, both.AppendCertsFromPEM([]byte(cert+other)))
	assert.True(t, both.Equal(renewer.latest().authorities))
}

func TestABadCertificateFileIsNamedWithItsFault(t *testing.T) {
	certPEM, keyPEM := newCertificate(t)
	cert, key := writeFile(t, certPEM), writeFile(t, keyPEM)
	encrypted := pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte("ciphertext")})
	oldMac, giant := strings.ReplaceAll(certPEM, "\n", "\r"), strings.Repeat("x", maxPEMBytes+1)
	for want, s := range map[string]security{
		`--tls-cert ".*" is empty`:           {cert: writeFile(t, ""), key: key, ca: cert},
		`--tls-ca ".*" is not PEM.*CRLF`:     {cert: cert, key: key, ca: writeFile(t, oldMac)},
		`--tls-key ".*" has a passphrase`:    {cert: cert, key: writeFile(t, string(encrypted)), ca: cert},
		`--tls-key takes the path of a file`: {cert: cert, key: keyPEM, ca: cert},
		`--tls-ca ".*" has no certificate`:   {cert: cert, key: key, ca: key},
		`--tls-ca ".*" is over the limit`:    {cert: cert, key: key, ca: writeFile(t, giant)},
		`--tls-key: open .*no such file`:     {cert: cert, key: key + ".missing", ca: cert},
		`may have been switched`:             {cert: key, key: cert, ca: cert},
	} {
		_, err := s.currentTLS("localhost", zap.NewNop())
		require.Error(t, err, want)
		assert.Regexp(t, want, err.Error())
		assert.NotContains(t, err.Error(), strings.Split(keyPEM, "\n")[1])
	}
}

func TestTheSecretIsInNoProcessList(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	t.Parallel()
	// The command prints the arguments of run, and the arguments and environments of the supervisor and of itself.
	listed := newCluster(t).shell("x", `read _ _ _ run _ < /proc/$PPID/stat; cat /proc/$run/cmdline
		for child in $PPID $$; do cat /proc/$child/cmdline /proc/$child/environ; done`,
	).exits(0).stdout.String()
	assert.Contains(t, listed, supervisorCommand)
	assert.Contains(t, listed, "DMUTEX_TOKEN=")
	assert.NotContains(t, listed, secret)
}
