package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
)

const maxPEMBytes = 4 << 20 // a system's bundle of authorities is about 200 KiB

// A pemFile is the file that a flag names, with its text as it was last read.
type pemFile struct {
	flag, path string
	text       []byte
}

// certificateFiles are the files of --tls-cert, --tls-key and --tls-ca.
type certificateFiles struct{ cert, key, ca pemFile }

// credentials are the contents of certificateFiles, parsed.
type credentials struct {
	certificate tls.Certificate
	authorities *x509.CertPool
}

func (f *certificateFiles) read() error { return cmp.Or(f.cert.read(), f.key.read(), f.ca.read()) }

func (f *certificateFiles) equal(other *certificateFiles) bool {
	return bytes.Equal(f.cert.text, other.cert.text) && bytes.Equal(f.key.text, other.key.text) &&
		bytes.Equal(f.ca.text, other.ca.text)
}

func (f *certificateFiles) parse() (*credentials, error) {
	certificate, err := tls.X509KeyPair(f.cert.text, f.key.text)
	if err != nil && bytes.Contains(f.key.text, []byte("ENCRYPTED")) {
		return nil, fmt.Errorf("--tls-key %q has a passphrase: write a copy without one with `openssl pkey`", f.key.path)
	}
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(f.ca.text) {
		return nil, fmt.Errorf("--tls-ca %q has no certificate", f.ca.path)
	}
	return &credentials{certificate, authorities}, nil
}

func (f *pemFile) read() error {
	if strings.Contains(f.path, "-----BEGIN") { // the error of opening it would put a key in the log
		return fmt.Errorf("%s takes the path of a file, and was given its content", f.flag)
	}
	if f.text != nil && isPipe(f.path) {
		return nil
	}
	content, err := readUpTo(f.path, maxPEMBytes+1)
	if err != nil {
		return fmt.Errorf("%s: %w", f.flag, err)
	}
	// Package pem silently skips a block that follows a byte order mark, and joined files have one in the middle.
	f.text = bytes.ReplaceAll(content, []byte(byteOrderMark), nil)
	switch block, _ := pem.Decode(f.text); {
	case len(content) > maxPEMBytes:
		return fmt.Errorf("%s %q is over the limit of %d MiB: is it the right file?", f.flag, f.path, maxPEMBytes>>20)
	case len(f.text) == 0:
		return fmt.Errorf("%s %q is empty", f.flag, f.path)
	case block == nil:
		return fmt.Errorf("%s %q is not PEM: it must be UTF-8 text from a line -----BEGIN to a line -----END, "+
			"with LF or CRLF line ends", f.flag, f.path)
	}
	return nil
}

// checkComplete returns an error if the text stops inside a block, which package pem would silently leave out.
func (f *pemFile) checkComplete() error {
	if last := bytes.LastIndex(f.text, []byte("-----BEGIN")); last >= 0 {
		if block, _ := pem.Decode(f.text[last:]); block == nil {
			return fmt.Errorf("%s %q ends in the middle of a certificate", f.flag, f.path)
		}
	}
	return nil
}

// isPipe reports whether path is something like the shell's <(command), which can be read only once.
func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// verify returns why a peer with the same authorities would refuse this process at host, or nil.
func (c *credentials) verify(host string) error {
	chain, err := x509.ParseCertificates(bytes.Join(c.certificate.Certificate, nil))
	if err != nil {
		return err
	}
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	verifyFor := func(usage x509.ExtKeyUsage) error {
		_, err := chain[0].Verify(x509.VerifyOptions{
			Roots: c.authorities, Intermediates: intermediates, DNSName: host, KeyUsages: []x509.ExtKeyUsage{usage},
		})
		return err
	}
	if host == "" { // nobody dials it
		return verifyFor(x509.ExtKeyUsageClientAuth)
	}
	return cmp.Or(verifyFor(x509.ExtKeyUsageServerAuth), verifyFor(x509.ExtKeyUsageClientAuth))
}
