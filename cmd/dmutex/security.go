package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/transport"
)

const (
	secretVariable = "DMUTEX_SECRET"
	maxSecretBytes = 64 << 10
	maxPEMBytes    = 4 << 20 // a system's bundle of authorities is about 200 KiB
	byteOrderMark  = "\ufeff"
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
	if err == nil {
		return tcp, nil
	}
	status := exitUsage
	if errors.As(err, new(net.Error)) { // the port or the resolver, which may work next time
		status = exitUnavailable
	}
	return nil, exit{status, errors.New(inFlagTerms(err.Error()))}
}

// secret returns nil if none is given.
func (s *security) secret() ([]byte, error) {
	if s.secretFile == "" {
		if text := os.Getenv(secretVariable); text != "" {
			return cleanSecret(secretVariable, []byte(text))
		}
		return nil, nil
	}
	content, err := readUpTo(s.secretFile, maxSecretBytes+1)
	if err != nil {
		return nil, fmt.Errorf("--secret-file: %w", err)
	}
	return cleanSecret(fmt.Sprintf("--secret-file %q", s.secretFile), content)
}

func readUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// cleanSecret takes away what editors and shells add to text. A secret of raw bytes stays as it is.
func cleanSecret(source string, secret []byte) ([]byte, error) {
	switch {
	case len(secret) > maxSecretBytes:
		return nil, fmt.Errorf("%s is over the limit of %d KiB: is it the right file?", source, maxSecretBytes>>10)
	case len(secret) > 0 && bytes.Count(secret, []byte{0}) >= len(secret)/3+1:
		return nil, fmt.Errorf("%s looks like UTF-16: save it as UTF-8", source)
	case utf8.Valid(secret):
		secret = bytes.TrimSpace(bytes.TrimPrefix(secret, []byte(byteOrderMark)))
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
	cert, certErr := readPEM("--tls-cert", s.cert)
	key, keyErr := readPEM("--tls-key", s.key)
	ca, caErr := readPEM("--tls-ca", s.ca)
	if err := cmp.Or(certErr, keyErr, caErr); err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(cert, key)
	if err != nil && bytes.Contains(key, []byte("ENCRYPTED")) {
		return nil, fmt.Errorf("--tls-key %q has a passphrase: write a copy without one with `openssl pkey`", s.key)
	}
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	authority := x509.NewCertPool()
	if !authority.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("--tls-ca %q has no certificate", s.ca)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: authority}, nil
}

func readPEM(flag, path string) ([]byte, error) {
	if strings.Contains(path, "-----BEGIN") { // the error of opening it would put a key in the log
		return nil, fmt.Errorf("%s takes the path of a file, and was given its content", flag)
	}
	content, err := readUpTo(path, maxPEMBytes+1)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	// Package pem would skip the block after a mark without a word, also in the middle of files that were joined.
	text := bytes.ReplaceAll(content, []byte(byteOrderMark), nil)
	switch block, _ := pem.Decode(text); {
	case len(content) > maxPEMBytes:
		return nil, fmt.Errorf("%s %q is over the limit of %d MiB: is it the right file?", flag, path, maxPEMBytes>>20)
	case len(text) == 0:
		return nil, fmt.Errorf("%s %q is empty", flag, path)
	case block == nil:
		return nil, fmt.Errorf("%s %q is not PEM: it must be UTF-8 text from a line -----BEGIN to a line -----END, "+
			"with LF or CRLF line ends", flag, path)
	}
	return text, nil
}
