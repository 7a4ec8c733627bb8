package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
)

// member is the flags of a command that joins a group.
type member struct {
	config            dmutex.Config
	listen, advertise string
	security          security
}

func (m *member) define(f *flags) {
	m.config.Lease = 5 * time.Second
	f.address(&m.listen, "listen", "`host:port` to listen on; port 0 picks a free one (required)")
	f.address(&m.advertise, "advertise", "`host:port` at which others reach this process, if not --listen")
	f.text(&m.config.Group, "group", "the group's `name` (required)")
	f.value("voters", "the addresses `a,b,c` of the voters, the same for all members (required)", m.parseVoters)
	f.duration(&m.config.Lease, 50*time.Millisecond, "lease", "the group's lease, a `duration` (default 5s)")
	f.value("algorithm", "the group's algorithm, by `name`: centralized (default), token-ring, ricart-agrawala or maekawa",
		func(text string) error { return m.config.Algorithm.UnmarshalText([]byte(text)) })
	f.value("election", "the group's election, by `name`: bully (default) or ring",
		func(text string) error { return m.config.Election.UnmarshalText([]byte(text)) })
	f.text(&m.config.Name, "name", "`text` that stands for this process in status (default: the host name)")
	m.security.define(f)
}

func (m *member) parseVoters(text string) error {
	m.config.Voters = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(m.config.Voters) == 0 {
		return errors.New("the list is empty: write it as in a:7000,b:7000,c:7000")
	}
	for _, voter := range m.config.Voters {
		if err := checkAddress(voter); err != nil {
			return err
		}
		if strings.HasPrefix(voter, ":") || strings.HasSuffix(voter, ":0") {
			return fmt.Errorf("nobody can dial %q: a voter needs a host and a fixed port, as in app-0:7000", voter)
		}
	}
	return nil
}

// surplus is the error for an argument that is no flag, and that the command has no place for.
func surplus(f *flags, operands []string) error {
	if slices.ContainsFunc(operands, func(s string) bool { return checkAddress(strings.Trim(s, ",")) == nil }) {
		return f.misuse(`too many arguments: if --voters has spaces, quote it, as in --voters "a:7000, b:7000"`)
	}
	return f.misuse("too many arguments")
}

// open starts to listen.
func (m *member) open(logger *zap.Logger) error {
	tcp, err := m.security.listen(m.listen, m.advertise, logger)
	if err != nil {
		return err
	}
	m.config.Transport, m.config.Logger = tcp, logger
	return nil
}

// join follows open.
func (m *member) join(ctx context.Context) (*dmutex.Node, error) {
	node, err := dmutex.Join(ctx, m.config)
	if err == nil {
		return node, nil
	}
	reworded := errors.New(strings.Replace(inFlagTerms(err.Error()), "context deadline exceeded: dmutex", "gave up", 1))
	if ctx.Err() != nil {
		return nil, exit{exitTimedOut, reworded}
	}
	return nil, exit{exitUsage, reworded} // Join gives up only over settings
}
