package transport_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/godmutex/go-dmutex/transport"
)

// This member reads its certificate files for each new connection, so it follows a renewal without a restart.
func ExampleTCPConfig_renewedCertificates() {
	var current atomic.Pointer[tls.Config]
	reload := func() error {
		pair, pairErr := tls.LoadX509KeyPair("/etc/dmutex/tls.crt", "/etc/dmutex/tls.key")
		ca, caErr := os.ReadFile("/etc/dmutex/ca.crt")
		if err := errors.Join(pairErr, caErr); err != nil {
			return err
		}
		authorities := x509.NewCertPool()
		if !authorities.AppendCertsFromPEM(ca) {
			return errors.New("ca.crt has no certificate")
		}
		current.Store(&tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: authorities})
		return nil
	}
	if err := reload(); err != nil {
		log.Panic(err)
	}
	tcp, err := transport.ListenTCP("10.0.0.1:7000", transport.TCPConfig{CurrentTLS: func() *tls.Config {
		if err := reload(); err != nil { // the files may be half written
			log.Printf("keeping the previous certificate: %v", err)
		}
		return current.Load()
	}})
	if err != nil {
		log.Panic(err)
	}
	defer tcp.Close()
	fmt.Println(tcp.Addr())
}

func TestTheManualsRecipeForCertificatesIsTheExample(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	_, section, _ := strings.Cut(read("../docs/operations.md"), "### Certificates")
	_, recipe, found := strings.Cut(section, "```go")
	require.True(t, found)
	recipe, _, _ = strings.Cut(recipe, "```")
	require.Contains(t, read("example_renewal_test.go"), recipe)
}
