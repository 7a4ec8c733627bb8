package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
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
	byteOrderMark  = "\ufeff"
)

// security is the flags that decide which peers the transport accepts.
type security struct {
	secretFile       string
	otherSecretFiles []string
	cert, key, ca    string
	insecure         bool
}

func (s *security) defineFlags(f *flags) {
	f.text(&s.secretFile, "secret-file", "`file` with the group's secret; make one with: openssl rand -hex 32")
	f.value("other-secret-file", "`file` with a secret to accept as well, while it is being changed; may repeat",
		func(path string) error {
			if path != "" { // a template may leave the flag empty between changes
				s.otherSecretFiles = append(s.otherSecretFiles, path)
			}
			return nil
		})
	f.text(&s.cert, "tls-cert", "this process's certificate, a PEM `file`, in place of a secret")
	f.text(&s.key, "tls-key", "that certificate's key, a PEM `file`")
	f.text(&s.ca, "tls-ca", "the authority that signs the members' certificates, a PEM `file`")
	f.toggle(&s.insecure, "insecure", "allow plain TCP beyond loopback, where anyone can pose as a member")
}

// transportConfig reads the files that the flags name, for a transport that peers reach at host, or at none.
func (s *security) transportConfig(host string, logger *zap.Logger) (transport.TCPConfig, error) {
	config := transport.TCPConfig{Insecure: s.insecure, Logger: logger}
	var secretErr, othersErr, tlsErr error
	config.Secret, secretErr = s.secret()
	config.OtherSecrets, othersErr = s.otherSecrets()
	config.CurrentTLS, tlsErr = s.currentTLS(host, logger)
	if err := cmp.Or(secretErr, othersErr, tlsErr); err != nil {
		return config, exit{exitUsage, err}
	}
	if config.Secret != nil && config.CurrentTLS != nil {
		return config, usageErrorf("both a secret (--secret-file or %s) and --tls-cert are given: keep one", secretVariable)
	}
	return config, nil
}

// secret returns nil if none is given.
func (s *security) secret() ([]byte, error) {
	if s.secretFile != "" {
		return readSecret("--secret-file", s.secretFile)
	}
	if text := os.Getenv(secretVariable); text != "" {
		return cleanSecret(secretVariable, []byte(text))
	}
	return nil, nil
}

func (s *security) otherSecrets() (secrets [][]byte, err error) {
	for _, path := range s.otherSecretFiles {
		secret, err := readSecret("--other-secret-file", path)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
}

// currentTLS returns a function that follows the certificate files, or nil if none is given.
func (s *security) currentTLS(host string, logger *zap.Logger) (func() *tls.Config, error) {
	if s.cert == "" && s.key == "" && s.ca == "" {
		return nil, nil
	}
	if s.cert == "" || s.key == "" || s.ca == "" {
		return nil, errors.New("--tls-cert, --tls-key and --tls-ca go together: give all three")
	}
	renewer, err := newRenewer(s.certificateFiles(), host, logger)
	if err != nil {
		return nil, err
	}
	return renewer.currentTLS, nil
}

func (s *security) certificateFiles() certificateFiles {
	return certificateFiles{
		cert: pemFile{flag: "--tls-cert", path: s.cert},
		key:  pemFile{flag: "--tls-key", path: s.key},
		ca:   pemFile{flag: "--tls-ca", path: s.ca},
	}
}

func readSecret(flag, path string) ([]byte, error) {
	content, err := readUpTo(path, maxSecretBytes+1)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return cleanSecret(fmt.Sprintf("%s %q", flag, path), content)
}

func readUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// cleanSecret removes the byte order mark, white space and CRs that editors and shells add to text. A secret that is not
// UTF-8 is raw bytes, and stays as it is.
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
