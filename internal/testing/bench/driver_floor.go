package main

import (
	"context"
	"io"
	"net"
)

const (
	anyLoopbackPort   = "127.0.0.1:0"
	floorMessageBytes = 48
)

// A floor is a driver that does nothing but use the network. Its processes form a ring, and to lock is for the first
// of them to send a message round it. A ring of two uses one connection both ways.
type floor struct {
	process  int
	listener net.Listener
	in, out  net.Conn
	message  [floorMessageBytes]byte
}

func openFloor(spec Spec) (driver, error) {
	listener, err := net.Listen("tcp", anyLoopbackPort)
	return &floor{process: spec.Process, listener: listener}, err
}

func (f *floor) addr() string { return f.listener.Addr().String() }

func (f *floor) join(ctx context.Context, addrs []string) (err error) {
	first, pair := f.process == 0, len(addrs) == 2
	if first || !pair {
		if f.out, err = new(net.Dialer).DialContext(ctx, "tcp", addrs[(f.process+1)%len(addrs)]); err != nil {
			return err
		}
	}
	if first && pair {
		f.in = f.out
	} else if f.in, err = f.listener.Accept(); err != nil {
		return err
	}
	if f.out == nil {
		f.out = f.in
	}
	if !first {
		go f.relay()
	}
	return nil
}

// relay passes messages on. On a failure it breaks the ring, so that the first process reports it.
func (f *floor) relay() {
	defer f.out.Close()
	for f.receive() == nil {
		if f.send() != nil {
			return
		}
	}
}

func (f *floor) send() error {
	_, err := f.out.Write(f.message[:])
	return err
}

func (f *floor) receive() error {
	_, err := io.ReadFull(f.in, f.message[:])
	return err
}

func (f *floor) session(context.Context) (session, error) {
	return func(string) mutex { return f }, nil
}

func (f *floor) lock() error {
	if err := f.send(); err != nil {
		return err
	}
	return f.receive()
}

func (f *floor) unlock() error { return nil }
