package dmutex

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/godmutex/go-dmutex/internal/engine"
	"github.com/godmutex/go-dmutex/internal/logging"
	"github.com/godmutex/go-dmutex/internal/status"
)

// outsiderPatience is the longest wait for a silent member on behalf of `dmutex status`, whose user is in a hurry.
const outsiderPatience = 2 * time.Second

// statusExchange is the node's end of the Status channel, made on first use.
type statusExchange struct {
	once     sync.Once
	exchange *status.Exchange
	limiter  logging.Limiter // guarded by the node's lock
}

func (n *Node) exchange() *status.Exchange {
	n.status.once.Do(func() {
		n.status.exchange = status.NewExchange(n.running, n.config.Group, n.config.Transport, n.report)
	})
	return n.status.exchange
}

func (n *Node) receiveStatus(from string, body []byte) {
	if err := n.exchange().Receive(from, body); err != nil {
		allowed := n.status.limiter.Allow(n.lock().Mono, from)
		n.unlock()
		if allowed {
			n.config.Logger.Error("refused a status message", zap.String("from", from), zap.Error(err))
		}
	}
}

func (n *Node) report(scope status.Scope) *status.Report {
	if scope == status.Own {
		return n.ownReport()
	}
	report, err := n.gather(n.running, min(n.config.Lease, outsiderPatience))
	if err != nil {
		report.Problem = fmt.Sprintf("%.8000s", err) // it shares a packet with the list of members
	}
	return report
}

func (n *Node) ownReport() *status.Report {
	uses, coordinator := n.member.Uses(n.lock()), n.member.Coordinator()
	n.unlock()
	return &status.Report{Coordinator: coordinator, Entries: convert(uses, func(u engine.Use) status.Entry {
		return status.Entry{Lock: u.Name, Holding: u.Holding, Claim: status.Claim{Shared: u.Shared, Token: u.Token, Age: u.Age}}
	})}
}
