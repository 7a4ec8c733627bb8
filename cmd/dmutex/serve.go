package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/dmutex"
	"github.com/godmutex/go-dmutex/internal/address"
)

const serveHelp = `Usage: dmutex serve --listen ADDR --group G --voters A,B,C [flags]

Vote as a witness until SIGINT or SIGTERM. A witness takes no locks. It is the
third voter for two replicas, and three of them make a group for "dmutex run".
Its address must be one of --voters. A new group needs all its voters to start,
and after that a majority. It logs "ready" once it votes.

With --clients it is a full member, which can be the coordinator, and serves
clients such as "dmutex run --via". It then votes only if its address is one of
--voters.

To change the voters of a running group, restart each process in turn with the
new list as --voters and the old one as --former-voters. When "dmutex status"
shows the new list, restart each again without --former-voters.

--http serves the status page at /, Prometheus metrics at /metrics, and a
readiness check at /ready, to anyone who reaches that address.

Example:
  dmutex serve --listen 10.0.0.3:7000 --group jobs --secret-file /etc/dmutex/secret \
      --voters 10.0.0.1:7000,10.0.0.2:7000,10.0.0.3:7000
`

// serverPriority is above the library's default, so that a server coordinates in preference to an application's
// members, which are restarted more often.
const serverPriority = 1

// A server is one invocation of `dmutex serve`.
type server struct {
	member
	servesClients bool
	hasPriority   bool // --priority was given
	httpAddr      string
}

func serve(args []string) error {
	var s server
	if err := s.parse(args); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	logger := newLogger(zap.InfoLevel)
	if err := s.openTransport(logger); err != nil {
		return err
	}
	addr := s.tcp.Addr()
	if s.config.Witness && !address.NewList(slices.Concat(s.config.Voters, s.config.FormerVoters)).Contains(address.New(addr)) {
		return usageErrorf("this witness is %q, which is not in --voters: list it exactly so, or set --advertise", addr)
	}
	if s.config.Witness && s.hasPriority {
		logger.Warn("--priority has no effect without --clients, because a witness is never the coordinator")
	}
	var site site
	if s.httpAddr != "" {
		httpServer, err := site.listen(s.httpAddr, logger)
		if err != nil {
			return err
		}
		defer httpServer.Close()
	}

	logger.Info("waiting for the voters", zap.String("addr", addr), zap.Strings("voters", s.config.Voters))
	node, err := dmutex.Join(ctx, s.config)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return exit{exitUsage, err} // Join gives up by itself only over settings
	}
	site.setNode(node)
	logger.Info("ready")
	logHealth(ctx, node, s.config.Lease/5, logger)
	stop() // a second signal ends the process at once
	logger.Info("leaving")
	return node.Close()
}

func (s *server) parse(args []string) error {
	f := newFlags("serve", serveHelp)
	s.defineFlags(f)
	f.toggle(&s.servesClients, "clients", "serve clients, as a full member and not only a witness")
	f.value("priority", "with --clients, the `number` by which the coordinator is chosen; the highest wins (default 1)",
		s.parsePriority)
	f.address(&s.httpAddr, "http", "`host:port` for the status page, metrics and readiness (default: none)")
	operands, err := f.parse(args)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		return tooManyArguments(f, operands)
	}
	s.config.Witness, s.hasPriority = !s.servesClients, f.given["priority"]
	if s.servesClients && !s.hasPriority {
		s.config.Priority = serverPriority
	}
	return f.require("listen", "group", "voters")
}

func (s *server) parsePriority(text string) error {
	priority, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return fmt.Errorf("%q is not a whole number of up to nine digits, such as 2 or -1", text)
	}
	s.config.Priority = int(priority)
	return nil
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
