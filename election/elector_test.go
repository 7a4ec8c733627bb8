package election

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/godmutex/go-dmutex/transport"
)

// settling is how long a change may take on a network that loses nothing: the timeout, and a few ticks.
const settling = defaultTimeout * 13 / 10

// A cluster is electors on one network, in simulated time.
type cluster struct {
	t        *testing.T
	network  *transport.Network
	config   Config
	wrap     func(transport.Transport) transport.Transport
	electors map[string]*Elector
}

func withCluster(t *testing.T, size int, test func(t *testing.T, c *cluster)) {
	eachAlgorithm(t, func(t *testing.T, algorithm Algorithm) {
		synctest.Test(t, func(t *testing.T) {
			test(t, &cluster{
				t:        t,
				network:  transport.NewNetwork(),
				config:   Config{Algorithm: algorithm, Peers: numbered(size), Logger: zap.NewNop()},
				wrap:     func(inner transport.Transport) transport.Transport { return inner },
				electors: make(map[string]*Elector),
			})
		})
	})
}

func (c *cluster) listen(addr string) transport.Transport {
	listener, err := c.network.Listen(addr)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// start starts a peer for each character of addrs.
func (c *cluster) start(addrs string) {
	for _, addr := range addrs {
		cfg := c.config
		cfg.Transport = c.wrap(c.listen(string(addr)))
		e, err := Start(cfg)
		require.NoError(c.t, err)
		c.t.Cleanup(func() { assert.NoError(c.t, e.Close()) })
		c.electors[string(addr)] = e
	}
}

func (c *cluster) wantAfter(d time.Duration, followers, coordinator string) {
	c.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	for _, addr := range followers {
		got, _ := c.electors[string(addr)].Coordinator()
		require.Equal(c.t, coordinator, got, "the coordinator of %c", addr)
	}
}

func TestTheNextHighestTakesOverUntilTheHighestReturns(t *testing.T) {
	withCluster(t, 7, func(t *testing.T, c *cluster) {
		c.start("1234567")
		c.wantAfter(defaultTimeout/5, "1234567", "7")
		require.NoError(t, c.electors["7"].Close())
		c.wantAfter(defaultTimeout/2, "123456", "7")
		c.wantAfter(settling-defaultTimeout/2, "123456", "6")
		c.start("7")
		c.wantAfter(defaultTimeout/5, "1234567", "7")
	})
}

func TestAPeerThatNeverStartsIsWaitedForOnce(t *testing.T) {
	withCluster(t, 3, func(_ *testing.T, c *cluster) {
		c.start("12")
		c.wantAfter(defaultTimeout/2, "12", "")
		c.wantAfter(settling-defaultTimeout/2, "12", "2")
	})
}

func TestAQuickRestartChangesNothing(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *cluster) {
		c.start("123")
		assert.Equal(t, "3", <-c.electors["2"].Changes())
		for _, addr := range []string{"3", "1"} {
			require.NoError(t, c.electors[addr].Close())
			c.start(addr)
			c.wantAfter(settling, "123", "3")
		}
		assert.Empty(t, c.electors["2"].Changes())
	})
}

func TestEachSideOfAPartitionElectsUntilItHeals(t *testing.T) {
	withCluster(t, 4, func(_ *testing.T, c *cluster) {
		c.start("1234")
		for _, a := range []string{"1", "3"} {
			for _, b := range []string{"2", "4"} {
				c.network.Cut(a, b)
				c.network.Cut(b, a)
			}
		}
		c.wantAfter(settling, "13", "3")
		c.wantAfter(0, "24", "4")
		c.network.Heal()
		c.wantAfter(defaultTimeout/2, "1234", "4")
	})
}

func TestAnyLinkBelowTheCoordinatorMayBeCutOneWay(t *testing.T) {
	for _, link := range []string{"12", "21", "13", "31", "23", "32"} {
		t.Run(link, func(t *testing.T) {
			withCluster(t, 4, func(_ *testing.T, c *cluster) {
				c.network.Cut(link[:1], link[1:])
				c.start("1234")
				c.wantAfter(2*settling, "1234", "4")
			})
		})
	}
}

// A lossy transport drops, repeats and delays a tenth of its messages each.
type lossy struct {
	transport.Transport
	mu     sync.Mutex
	random *rand.Rand
}

func (l *lossy) Send(to string, msg []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.random.IntN(10) {
	case 0:
	case 1:
		l.Transport.Send(to, msg)
		l.Transport.Send(to, msg)
	case 2:
		msg = bytes.Clone(msg)
		time.AfterFunc(1+time.Duration(l.random.Int64N(int64(defaultTimeout/3))), func() { l.Transport.Send(to, msg) })
	default:
		l.Transport.Send(to, msg)
	}
}

func TestElectionsSurviveALossyTransport(t *testing.T) {
	withCluster(t, 7, func(t *testing.T, c *cluster) {
		var seed uint64
		c.wrap = func(inner transport.Transport) transport.Transport {
			seed++
			return &lossy{Transport: inner, random: rand.New(rand.NewPCG(seed, 0))}
		}
		c.start("123456")
		for range 3 {
			c.start("7")
			c.wantAfter(6*defaultTimeout, "1234567", "7")
			require.NoError(t, c.electors["7"].Close())
			c.wantAfter(6*defaultTimeout, "123456", "6")
		}
	})
}

func TestASlowReaderGetsTheNewestChange(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *cluster) {
		c.start("123")
		for i, addr := range []string{"3", "2"} {
			c.wantAfter(settling, "1", fmt.Sprint(3-i))
			require.NoError(t, c.electors[addr].Close())
		}
		c.wantAfter(settling, "1", "1")
		e := c.electors["1"]
		assert.Equal(t, "1", <-e.Changes())

		require.NoError(t, e.Close())
		_, open := <-e.Changes()
		assert.False(t, open)
		_, ok := e.Coordinator()
		assert.False(t, ok)
	})
}

func TestListsThatDifferOnlyInSpellingOrStartAgree(t *testing.T) {
	withCluster(t, 0, func(t *testing.T, c *cluster) {
		peers := []Peer{{Addr: "a"}, {Addr: "c"}, {Addr: "b"}}
		c.config.Peers = slices.Clone(peers)
		c.start("ac")
		assert.Equal(t, peers, c.config.Peers, "the caller's list")
		c.config.Peers = []Peer{{Addr: "B "}, {Addr: "a"}, {Addr: " C"}}
		c.start("b")
		c.wantAfter(settling, "ac", "c")
		c.wantAfter(0, "b", "C")
	})
}

func TestABlockedLoggerHoldsUpNoElection(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *cluster) {
		unblock := make(chan struct{})
		defer close(unblock)
		core, _ := observer.New(zap.InfoLevel)
		c.config.Logger = zap.New(core, zap.Hooks(func(zapcore.Entry) error { <-unblock; return nil }))
		c.start("123")
		c.wantAfter(settling, "123", "3")
		require.NoError(t, c.electors["3"].Close())
		c.wantAfter(settling, "12", "2")
	})
}

func TestStrangersAreIgnoredAndLoggedOnce(t *testing.T) {
	withCluster(t, 3, func(t *testing.T, c *cluster) {
		core, logs := observer.New(zap.ErrorLevel)
		c.config.Logger = zap.New(core)
		c.start("1")
		c.config.Logger, c.config.Peers = zap.NewNop(), numbered(4)
		c.start("34")
		c.listen("2").Send("1", []byte{0xc1})
		c.wantAfter(3*settling, "1", "1")

		reasons := make(map[any]any)
		for _, entry := range logs.All() {
			reasons[entry.ContextMap()["from"]] = entry.ContextMap()["error"]
		}
		assert.Equal(t, 3, logs.Len())
		assert.Contains(t, reasons["2"], "malformed")
		assert.Contains(t, reasons["3"], "another Config.Peers or Config.Algorithm")
		assert.Contains(t, reasons["4"], "not another of Config.Peers")
	})
}

func TestABadConfigNamesTheFieldAndTheRemedy(t *testing.T) {
	_, err := Start(Config{Peers: numbered(1)})
	assert.ErrorContains(t, err, "Config.Transport is nil: set it")

	network := transport.NewNetwork()
	for want, cfg := range map[string]Config{
		`Config.Peers lacks "1", the address of Config.Transport: list this peer`: {},
		`Config.Peers has "a" twice: list each peer once`:                         {Peers: []Peer{{"a", 1}, {" A", 2}}},
		"Config.Peers[1].Addr is empty: set it":                                   {Peers: []Peer{{"1", 1}, {" ", 2}}},
		"Config.Algorithm: there is no election algorithm 7: use election.Bully":  {Peers: numbered(1), Algorithm: 7},
		"Config.Timeout is -1s: use at least 1ms":                                 {Peers: numbered(1), Timeout: -time.Second},
		"Config.Timeout is 5ns: use at least 1ms":                                 {Peers: numbered(1), Timeout: 5},
	} {
		cfg.Transport, err = network.Listen("1")
		require.NoError(t, err, "a failed Start must close its transport")
		_, err = Start(cfg)
		assert.ErrorContains(t, err, want)
	}
}
