package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/godmutex/go-dmutex/internal/names"
	"github.com/godmutex/go-dmutex/internal/status"
	"github.com/godmutex/go-dmutex/transport"
)

// An outsider is what status and revoke have in common: they ask one process of a group, and do not join it.
type outsider struct {
	group, addr string
	timeout     time.Duration
	security    security
}

func (o *outsider) defineFlags(f *flags) {
	o.timeout = 3 * time.Second
	f.text(&o.group, "group", "the group's `name` (required)")
	f.duration(&o.timeout, time.Millisecond, "timeout", "give up if ADDR is silent for this `duration` (default 3s)")
	o.security.defineFlags(f)
	f.ignore("listen", "advertise", "via", "voters", "former-voters", "lease", "algorithm", "election", "name")
}

func (o *outsider) setAddr(operand string) error {
	o.addr = strings.TrimSpace(operand)
	if err := checkAddress(o.addr); err != nil {
		return exit{exitUsage, err}
	}
	return nil
}

// talk calls ask with a transport, and a context that ends if waiting for an answer is pointless.
func (o *outsider) talk(ask func(context.Context, transport.Transport) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// The transport logs as an error what waiting will not mend, such as a wrong secret.
	logger := newLogger(zap.WarnLevel).WithOptions(zap.Hooks(func(entry zapcore.Entry) error {
		if entry.Level >= zap.ErrorLevel {
			cancel()
		}
		return nil
	}))
	config, err := o.security.transportConfig("", logger)
	if err != nil {
		return err
	}
	tcp, err := transport.DialTCP(config)
	if err != nil {
		return exit{exitUsage, err}
	}
	defer tcp.Close()
	return ask(ctx, tcp)
}

// explain words the error of a question. It returns nil for nil.
func (o *outsider) explain(err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("cannot talk to %s, for the reason above", o.addr)
	case errors.Is(err, status.ErrSilent):
		return fmt.Errorf("no answer from %s in %v: is a member or a witness running there?", o.addr, o.timeout)
	case err != nil:
		return fmt.Errorf("asking %s: %s", o.addr, describe(err))
	}
	return nil
}

func checkLockName(name string) error {
	if name == "" || len(name) > names.MaxBytes {
		return usageErrorf("the lock's name has %d bytes: use between 1 and %d", len(name), names.MaxBytes)
	}
	return nil
}
