package main

import (
	"context"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// patience is how long a call may take beyond the time that it is meant to.
const patience = time.Minute

// A process is a running Client.
type process struct {
	cmd  *exec.Cmd
	rpc  *rpc.Client
	addr string
}

func startProcess(ctx context.Context, spec Spec, board *os.File) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, clientArgument)
	if spec.OwnCore {
		cmd = exec.Command("taskset", "--cpu-list", strconv.Itoa(spec.Process), self, clientArgument)
	}
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{board}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, rpc: rpc.NewClient(pipes{stdout, stdin})}
	if p.addr, err = call[string](ctx, p, "Open", spec); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	_ = p.cmd.Wait()         // says that it was killed
}

// call runs a method of the process's Client, within patience unless ctx has a deadline.
func call[Reply any](ctx context.Context, p *process, method string, argument any) (reply Reply, err error) {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	pending := new(Reply)
	select {
	case done := <-p.rpc.Go("Client."+method, argument, pending, nil).Done:
		reply, err = *pending, done.Error
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", method, err)
	}
	return reply, err
}
