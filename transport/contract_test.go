package transport

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// eachTransport runs test on a pair of every kind of transport.
func eachTransport(t *testing.T, test func(t *testing.T, a, b Transport)) {
	t.Run("network", func(t *testing.T) {
		network := NewNetwork()
		test(t, listenOn(t, network, "Alice"), listenOn(t, network, "Bob"))
	})
	overTCP := func(t *testing.T, cfg TCPConfig) {
		test(t, listenAt(t, "LocalHost:0", cfg), listenAt(t, "LocalHost:0", cfg))
	}
	plainAndSecret(t, overTCP)
	t.Run("certificates", func(t *testing.T) { overTCP(t, TCPConfig{TLS: newAuthority(t).config(t, "localhost")}) })
}

func TestMessagesOfEverySizeArriveUnaltered(t *testing.T) {
	eachTransport(t, func(t *testing.T, a, b Transport) {
		box := receiveAll(b)
		for _, size := range []int{0, 1, 255, 256, 4095, 4096, 4097, 65535, 65536, MaxMessage} {
			want := strings.Repeat("0123456", size/7+1)[:size]
			msg := []byte(want)
			a.Send(b.Addr(), msg)
			clear(msg) // Send must not keep it
			require.True(t, box.next(t) == delivery{a.Addr(), want}, "size %d", size)
		}
	})
}

func TestAnOversizedMessageCostsOnlyItself(t *testing.T) {
	eachTransport(t, func(t *testing.T, a, b Transport) {
		box := receiveAll(b)
		a.Send(b.Addr(), make([]byte, MaxMessage+1))
		a.Send(b.Addr(), []byte("next"))
		require.True(t, box.next(t).msg == "next")
	})
}

func TestAddressesIgnoreCaseAndSpaces(t *testing.T) {
	eachTransport(t, func(t *testing.T, a, b Transport) {
		box := receiveAll(b)
		a.Send(" "+strings.ToUpper(b.Addr())+"\t", nil)
		from := box.next(t).from
		require.Equal(t, a.Addr(), from)
		require.NotEqual(t, strings.ToLower(from), from, "the sender's own spelling")
	})
}

func TestAMemberReachesItself(t *testing.T) {
	eachTransport(t, func(t *testing.T, a, _ Transport) {
		box := receiveAll(a)
		a.Send(a.Addr(), []byte("me"))
		require.Equal(t, delivery{a.Addr(), "me"}, box.next(t))
	})
}

func TestEarlyMessagesWaitForTheHandler(t *testing.T) {
	eachTransport(t, func(t *testing.T, a, b Transport) {
		box := receiveAll(a)
		a.Send(b.Addr(), []byte("early"))
		b.Send(a.Addr(), nil)
		box.next(t)
		require.Equal(t, "early", receiveAll(b).next(t).msg)
	})
}

func TestConcurrentSendersAndRepliesLoseNothing(t *testing.T) {
	const senders, each = 8, 1000
	eachTransport(t, func(t *testing.T, a, b Transport) {
		box := receiveAll(a)
		b.Receive(func(from string, msg []byte) { b.Send(from, msg) })
		var wg sync.WaitGroup
		defer wg.Wait()
		for sender := range senders {
			wg.Go(func() {
				for i := range each {
					a.Send(b.Addr(), fmt.Append(nil, sender, i))
				}
			})
		}
		var next [senders]int
		for range senders * each {
			msg := box.next(t).msg
			sender := int(msg[0] - '0')
			require.Equal(t, fmt.Sprint(sender, next[sender]), msg)
			next[sender]++
		}
	})
}

func TestSendDoesNotWaitForAStuckHandler(t *testing.T) {
	eachTransport(t, func(t *testing.T, a, b Transport) {
		entered, release := make(chan bool, 1), make(chan bool)
		defer close(release)
		stick := sync.OnceFunc(func() { entered <- true; <-release })
		b.Receive(func(string, []byte) { stick() })
		a.Send(b.Addr(), nil)
		<-entered

		before, msg := memoryInUse(), bytes.Repeat([]byte{1}, MaxMessage)
		for range 80 {
			a.Send(b.Addr(), msg)
		}
		require.Less(t, memoryInUse()-before, 72<<20)
	})
}

func TestCloseWaitsForTheHandlerAndCanBeRepeated(t *testing.T) {
	eachTransport(t, func(t *testing.T, a, b Transport) {
		var returned atomic.Bool
		entered := make(chan bool)
		b.Receive(func(from string, _ []byte) {
			close(entered)
			time.Sleep(20 * time.Millisecond)
			b.Send(from, nil)
			returned.Store(true)
		})
		a.Send(b.Addr(), nil)
		<-entered
		require.NoError(t, b.Close())
		require.True(t, returned.Load())
		require.NoError(t, b.Close())
		b.Send(a.Addr(), nil)
	})
}

func TestASecondHandlerIsRefused(t *testing.T) {
	eachTransport(t, func(t *testing.T, a, _ Transport) {
		receiveAll(a)
		require.Panics(t, func() { receiveAll(a) })
	})
}
