package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
)

const serveHelp = `Usage: dmutex serve --listen ADDR --group G --voters A,B,C [flags]

Vote as a witness until SIGINT or SIGTERM. A witness takes no locks. It is the
third voter for two replicas, and three of them make a group for "dmutex run".
Its address must be one of --voters. A new group needs all its voters to start,
and after that a majority. It logs "ready" once it votes.

Example:
  dmutex serve --listen 10.0.0.3:7000 --group jobs --secret-file /etc/dmutex/secret \
      --voters 10.0.0.1:7000,10.0.0.2:7000,10.0.0.3:7000
`

func serve(args []string) error {
	var m member
	f := newFlags("serve", serveHelp)
	m.define(f)
	operands, err := f.parse(args)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		return surplus(f, operands)
	}
	if err := f.require("listen", "group", "voters"); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	logger := newLogger(zap.InfoLevel)
	if err := m.open(logger); err != nil {
		return err
	}
	addr := m.config.Transport.Addr()
	if !slices.ContainsFunc(m.config.Voters, func(voter string) bool { return strings.EqualFold(voter, addr) }) {
		return usageErrorf("this witness is %q, which is not in --voters: list it exactly so, or set --advertise", addr)
	}
	logger.Info("waiting for the voters", zap.String("addr", addr), zap.Strings("voters", m.config.Voters))
	m.config.Witness = true
	node, err := m.join(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	logger.Info("ready")
	logHealth(ctx, node, m.config.Lease/5, logger)
	stop() // a second signal ends the process at once
	logger.Info("leaving")
	return node.Close()
}

// logHealth logs each change of the node's health until ctx ends.
func logHealth(ctx context.Context, node *dmutex.Node, interval time.Duration, logger *zap.Logger) {
	for healthy, ticks := true, time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		err := node.Err()
		if err != nil && healthy {
			logger.Error("no quorum: `dmutex status` shows which voters answer")
		} else if err == nil && !healthy {
			logger.Info("ready")
		}
		healthy = err == nil
	}
}
