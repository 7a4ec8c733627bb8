package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// With -delay, the whole benchmark runs in a network namespace of its own. There every packet that is sent to loopback
// is routed into a TUN device, from which this program reads it, and to which it writes it back later. So all systems
// get the same delay, between their servers too, and none has to be told of it. The kernel's netem would do the same,
// but many virtual machines lack it.

const (
	ownNetworkVariable = "DMUTEX_BENCH_OWN_NETWORK" // set for the copy of this program that runs in the namespace
	delayDevice        = "delay"
	maxDelayedPackets  = 1 << 14
)

// delayRoutes is a script for ip. The rule for what this machine sends comes before the one that delivers locally.
const delayRoutes = `link set lo up
link set delay txqueuelen 16384 up
rule add pref 10 iif lo lookup 100
rule add pref 20 lookup local
rule del pref 0
route add default dev delay src 127.0.0.1 table 100
`

func hasOwnNetwork() bool { return os.Getenv(ownNetworkVariable) != "" }

// rerunInOwnNetwork runs this program again, with the same arguments, in a new network namespace.
func rerunInOwnNetwork(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), ownNetworkVariable+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it stops its servers
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("-delay needs root, to make a network namespace: %w", err)
	}
	return cmd.Wait()
}

// delayLoopback delays every packet of a new network namespace, until the process ends.
func delayLoopback(ctx context.Context, delay time.Duration) error {
	if lo, err := net.InterfaceByName("lo"); err != nil || lo.Flags&net.FlagUp != 0 {
		return errors.Join(errors.New("this network is in use, so its routes must not be changed"), err)
	}
	device, err := openTUN(delayDevice)
	if err != nil {
		return fmt.Errorf("open a TUN device: %w", err)
	}
	// Linux otherwise drops a packet with a loopback address on any other device.
	for _, setting := range []string{"route_localnet", "accept_local"} {
		if err := os.WriteFile("/proc/sys/net/ipv4/conf/"+delayDevice+"/"+setting, []byte("1"), 0); err != nil {
			return err
		}
	}
	ip := exec.CommandContext(ctx, "ip", "-batch", "-")
	ip.Stdin, ip.Stderr = strings.NewReader(delayRoutes), os.Stderr
	if err := ip.Run(); err != nil {
		return fmt.Errorf("set the routes with iproute2: %w", err)
	}
	packets := make(chan delayedPacket, maxDelayedPackets)
	go readPackets(device, delay, packets)
	go returnPackets(device, packets)
	return nil
}

func openTUN(name string) (*os.File, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
}

type delayedPacket struct {
	data []byte
	due  time.Time
}

func readPackets(device *os.File, delay time.Duration, packets chan<- delayedPacket) {
	for buffer := make([]byte, 1<<16); ; {
		n, err := device.Read(buffer)
		if err != nil {
			log.Fatal(err)
		}
		packets <- delayedPacket{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}

func returnPackets(device *os.File, packets <-chan delayedPacket) {
	for p := range packets {
		// An idle Go process rounds time.Sleep up to whole milliseconds.
		for wait := time.Until(p.due); wait > 0; wait = time.Until(p.due) {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(wait))), nil) // fails only if a signal cuts it short
		}
		if _, err := device.Write(p.data); err != nil {
			log.Fatal(err)
		}
	}
}
