//go:build unix

package chaos

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// listeners serves the ports that a [Network] opens in the test's own process, until the test ends.
type listeners struct {
	t          testing.TB
	ctx        context.Context
	goroutines sync.WaitGroup
}

func newListeners(t testing.TB) *listeners {
	ctx, cancel := context.WithCancel(context.Background()) // t.Context would end before the members do
	l := &listeners{t: t, ctx: ctx}
	t.Cleanup(func() {
		cancel()
		l.goroutines.Wait()
	})
	return l
}

// accept hands each connection to serve, on a goroutine of its own, and closes it when that returns.
func (l *listeners) accept(listener net.Listener, serve func(net.Conn)) {
	context.AfterFunc(l.ctx, func() { _ = listener.Close() })
	l.goroutines.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			l.goroutines.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(l.ctx, func() { _ = conn.Close() })()
				serve(conn)
			})
		}
	})
}

func (l *listeners) dial(addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(l.ctx, "tcp", addr)
}

// splice copies both ways until either side hangs up, and then closes both.
func (l *listeners) splice(a, b net.Conn) {
	// Closing a is not enough at the end of the test: if b's peer is cut off, both copies may be waiting for b.
	defer context.AfterFunc(l.ctx, func() { _ = b.Close() })()
	copyAndClose := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src) // an error means a hang-up too
		_ = dst.Close()
	}
	l.goroutines.Go(func() { copyAndClose(a, b) })
	copyAndClose(b, a)
}
