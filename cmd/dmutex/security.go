package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/transport"
)

const (
	secretVariable = "DMUTEX_SECRET"
	maxSecretBytes = 64 << 10
)

// security is the flags that say whom the transport hears.
type security struct {
	secretFile    string
	cert, key, ca string
	insecure      bool
}

func (s *security) define(f *flags) {
	f.text(&s.secretFile, "secret-file", "`file` with the group's secret; make one with: openssl rand -hex 32")
	f.text(&s.cert, "tls-cert", "this process's certificate, a PEM `file`, in place of a secret")
	f.text(&s.key, "tls-key", "that certificate's key, a PEM `file`")
	f.text(&s.ca, "tls-ca", "the authority that signs the members' certificates, a PEM `file`")
	f.toggle(&s.insecure, "insecure", "allow plain TCP beyond loopback, where anyone can pose as a member")
}

func (s *security) listen(addr, advertise string, logger *zap.Logger) (*transport.TCP, error) {
	secret, err := s.secret()
	if err != nil {
		return nil, exit{exitUsage, err}
	}
	certificates, err := s.certificates()
	if err != nil {
		return nil, exit{exitUsage, err}
	}
	if secret != nil && certificates != nil {
		return nil, usageErrorf("both a secret (--secret-file or %s) and --tls-cert are given: keep one", secretVariable)
	}
	tcp, err := transport.ListenTCP(addr, transport.TCPConfig{
		Advertise: advertise, Secret: secret, TLS: certificates, Insecure: s.insecure, Logger: logger,
	})
	if err != nil {
		return nil, errors.New(inFlagTerms(err.Error()))
	}
	return tcp, nil
}

// secret returns nil if none is given.
func (s *security) secret() ([]byte, error) {
	if s.secretFile == "" {
		if text := os.Getenv(secretVariable); text != "" {
			return cleanSecret(secretVariable, []byte(text))
		}
		return nil, nil
	}
	file, err := os.Open(s.secretFile)
	if err != nil {
		return nil, fmt.Errorf("--secret-file: %w", err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	if err != nil {
		return nil, fmt.Errorf("--secret-file: %w", err)
	}
	return cleanSecret(fmt.Sprintf("--secret-file %q", s.secretFile), content)
}

// cleanSecret takes away what editors and shells add to text. A secret of raw bytes stays as it is.
func cleanSecret(source string, secret []byte) ([]byte, error) {
	switch {
	case len(secret) > maxSecretBytes:
		return nil, fmt.Errorf("%s is over the limit of %d KiB: is it the right file?", source, maxSecretBytes>>10)
	case len(secret) > 0 && bytes.Count(secret, []byte{0}) >= len(secret)/3+1:
		return nil, fmt.Errorf("%s looks like UTF-16: save it as UTF-8", source)
	case utf8.Valid(secret):
		secret = bytes.TrimSpace(bytes.TrimPrefix(secret, []byte("\ufeff")))
		secret = bytes.ReplaceAll(secret, []byte("\r\n"), []byte("\n"))
	}
	if len(secret) == 0 {
		return nil, fmt.Errorf("%s is empty: make a secret with `openssl rand -hex 32`", source)
	}
	return secret, nil
}

// certificates returns nil if none is given.
func (s *security) certificates() (*tls.Config, error) {
	if s.cert == "" && s.key == "" && s.ca == "" {
		return nil, nil
	}
	if s.cert == "" || s.key == "" || s.ca == "" {
		return nil, errors.New("--tls-cert, --tls-key and --tls-ca go together: give all three")
	}
	certificate, err := tls.LoadX509KeyPair(s.cert, s.key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	pem, err := os.ReadFile(s.ca)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	authority := x509.NewCertPool()
	if !authority.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--tls-ca: %q has no PEM certificate", s.ca)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: authority}, nil
}
