package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/transport"
)

// A member is what serve and run have in common: the flags for joining a group, and the transport.
type member struct {
	config            dmutex.Config
	listen, advertise string
	security          security

	tcp       *transport.TCP
	tcpConfig transport.TCPConfig
}

func (m *member) defineFlags(f *flags) {
	m.config.Lease = 5 * time.Second
	f.address(&m.listen, "listen", "`host:port` to listen on; port 0 picks a free one")
	f.address(&m.advertise, "advertise", "`host:port` at which others reach this process, if not --listen")
	f.text(&m.config.Group, "group", "the group's `name` (required)")
	f.value("voters", "the addresses `a,b,c` of the voters, the same for all members", addressesInto(&m.config.Voters))
	f.value("former-voters", "while --voters is being changed, the addresses `a,b,c` that it had before",
		addressesInto(&m.config.FormerVoters))
	f.duration(&m.config.Lease, 50*time.Millisecond, "lease", "the group's lease, a `duration` (default 5s)")
	f.value("algorithm", "the group's algorithm, by `name`: centralized (default), token-ring, ricart-agrawala or maekawa",
		func(text string) error { return m.config.Algorithm.UnmarshalText([]byte(text)) })
	f.value("election", "the group's election, by `name`: bully (default) or ring",
		func(text string) error {
			if m.config.Election.UnmarshalText([]byte(text)) != nil {
				return fmt.Errorf("unknown election %q: use bully or ring", text)
			}
			return nil
		})
	f.text(&m.config.Name, "name", "`text` that stands for this process in status (default: the host name)")
	m.security.defineFlags(f)
}

// addressesInto returns the parser of a flag that lists addresses to dial.
func addressesInto(target *[]string) func(string) error {
	return func(text string) error {
		*target = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
		return checkDialable(*target)
	}
}

func checkDialable(addrs []string) error {
	if len(addrs) == 0 {
		return errors.New("the list is empty: write it as in a:7000,b:7000,c:7000")
	}
	for _, addr := range addrs {
		if err := checkAddress(addr); err != nil {
			return err
		}
		if strings.HasPrefix(addr, ":") || strings.HasSuffix(addr, ":0") {
			return fmt.Errorf("nobody can dial %q: it needs a host and a fixed port, as in app-0:7000", addr)
		}
	}
	return nil
}

// tooManyArguments returns the error for surplus operands, which are often the rest of an unquoted list of addresses.
func tooManyArguments(f *flags, operands []string) error {
	if slices.ContainsFunc(operands, func(s string) bool { return checkAddress(strings.Trim(s, ",")) == nil }) {
		list := "--voters"
		if f.typed("via") {
			list = "--via"
		}
		return f.usageError(fmt.Sprintf(`too many arguments: if %s has spaces, quote it, as in %[1]s "a:7000, b:7000"`, list))
	}
	return f.usageError("too many arguments")
}

// openTransport reads the secrets or certificates, starts to listen unless it is a client, and completes m.config.
func (m *member) openTransport(logger *zap.Logger) (err error) {
	host, _, _ := net.SplitHostPort(cmp.Or(m.advertise, m.listen)) // the flags have been checked
	if m.tcpConfig, err = m.security.transportConfig(host, logger); err != nil {
		return err
	}
	m.tcpConfig.Advertise = m.advertise
	if len(m.config.Via) > 0 {
		m.tcp, err = transport.DialTCP(m.tcpConfig)
	} else {
		m.tcp, err = transport.ListenTCP(m.listen, m.tcpConfig)
	}
	if errors.As(err, new(net.Error)) { // the port or the resolver, which may work next time
		return exit{exitUnavailable, err}
	}
	if err != nil {
		return exit{exitUsage, err}
	}
	m.config.Transport, m.config.Logger = m.tcp, logger
	return nil
}

// secretsChanged reports whether the secret files now hold something else than openTransport read from them.
func (m *member) secretsChanged() bool {
	if isPipe(m.security.secretFile) || slices.ContainsFunc(m.security.otherSecretFiles, isPipe) {
		return false
	}
	secret, secretErr := m.security.secret()
	others, othersErr := m.security.otherSecrets()
	same := bytes.Equal(secret, m.tcpConfig.Secret) && slices.EqualFunc(others, m.tcpConfig.OtherSecrets, bytes.Equal)
	return secretErr == nil && othersErr == nil && !same
}
