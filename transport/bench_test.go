package transport

import (
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const benchMessage = 48

// A rally bounces a message n times there and back. Both ends answer from the goroutine that reads.
type rally func(n int)

func rawRally(b *testing.B) rally {
	listener := rawListen(b)
	client := rawDial(b, listener.Addr().String())
	require.NoError(b, client.SetDeadline(time.Time{}))
	server, err := listener.Accept()
	require.NoError(b, err)
	go func() {
		defer server.Close()
		for msg := make([]byte, benchMessage); read(server, msg) == nil; {
			if _, err := server.Write(msg); err != nil {
				return
			}
		}
	}()
	msg := make([]byte, benchMessage)
	return func(n int) {
		for range n {
			if _, err := client.Write(msg); err != nil || read(client, msg) != nil {
				b.Fatal("the raw connection broke")
			}
		}
	}
}

func read(c net.Conn, msg []byte) error {
	_, err := io.ReadFull(c, msg)
	return err
}

func transportRally(client, server Transport) rally {
	var left atomic.Int64
	done, msg := make(chan bool), make([]byte, benchMessage)
	server.Receive(server.Send)
	client.Receive(func(from string, msg []byte) {
		if left.Add(-1) == 0 {
			done <- true
		} else {
			client.Send(from, msg)
		}
	})
	return func(n int) {
		left.Store(int64(n))
		client.Send(server.Addr(), msg)
		<-done
	}
}

func tcpRally(b *testing.B, cfg TCPConfig) rally {
	return transportRally(listenAt(b, "127.0.0.1:0", cfg), listenAt(b, "127.0.0.1:0", cfg))
}

// BenchmarkRoundTrip takes turns between the contenders, so that noise falls on all alike, and reports medians.
func BenchmarkRoundTrip(b *testing.B) {
	const trips = 25 // few enough that most turns fit in one time slice of a busy machine
	rallies := []rally{rawRally(b), tcpRally(b, TCPConfig{}), tcpRally(b, TCPConfig{Secret: testSecret})}
	times := make([][]float64, len(rallies))
	for b.Loop() {
		for i, play := range rallies {
			start := time.Now()
			play(trips)
			times[i] = append(times[i], float64(time.Since(start))/trips)
		}
	}
	median := func(i int) float64 { return slices.Sorted(slices.Values(times[i]))[len(times[i])/2] }
	raw, plain, secure := median(0), median(1), median(2)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(raw, "raw-ns")
	b.ReportMetric(plain/raw, "plain/raw")
	b.ReportMetric(secure/plain, "tls/plain")
}

// BenchmarkAllocations shows what one round trip allocates.
func BenchmarkAllocations(b *testing.B) {
	network := NewNetwork()
	for _, c := range []struct {
		name string
		play rally
	}{
		{"network", transportRally(listenOn(b, network, "a"), listenOn(b, network, "b"))},
		{"plain", tcpRally(b, TCPConfig{})},
		{"tls", tcpRally(b, TCPConfig{Secret: testSecret})},
	} {
		c.play(1) // connects
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			c.play(b.N)
		})
	}
}
