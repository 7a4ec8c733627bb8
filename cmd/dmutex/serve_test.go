//go:build unix

package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// selfSigned returns the environment for a certificate that is its own authority.
func selfSigned(t *testing.T) []string {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv6loopback}, DNSNames: []string{"localhost"},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	save := func(kind string, der []byte) string {
		return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	path := save("CERTIFICATE", certificate)
	return []string{"DMUTEX_TLS_CERT=" + path, "DMUTEX_TLS_CA=" + path, "DMUTEX_TLS_KEY=" + save("PRIVATE KEY", key)}
}

func TestWitnessesServeRunsWithVotersAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"::1", "localhost"} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			voters := freePorts(t, host, 3)
			env := append(selfSigned(t), "DMUTEX_GROUP=jobs", "DMUTEX_LEASE= 2 S")
			var witnesses []*process
			for _, voter := range voters {
				witnesses = append(witnesses,
					prepare(t, env, "serve", "--listen", voter, "--voters", strings.Join(voters, ",")).start())
			}
			for _, witness := range witnesses {
				witness.stderr.await(t, "info ready")
			}
			typed := strings.ToUpper(" " + voters[2] + " , " + voters[0] + ", " + voters[1] + ",")
			run := func() {
				prepare(t, env, "run", "--listen", net.JoinHostPort(host, "0"), "--voters", typed, "--algorithm", "MAEKAWA",
					"x", "--", "true").start().exits(0)
			}
			run()
			witnesses[0].signal(syscall.SIGTERM)
			witnesses[0].exits(0)
			run()

			assert.Regexp(t, `(?s)ANSWERS\n\S+ +NO\n\S+ +yes\n\S+ +yes\n`,
				prepare(t, env, "status", voters[1]).start().exits(0).stdout.String())
			foreign := prepare(t, append(env, selfSigned(t)...), "status", voters[1]).start().exits(exitUnavailable)
			assert.Contains(t, foreign.stderr.String(), "certificate")
			witnesses[1].stderr.await(t, "certificate")
		})
	}
}
