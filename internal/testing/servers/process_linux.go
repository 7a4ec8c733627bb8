package servers

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

type process struct {
	cmd    *exec.Cmd
	exited chan struct{} // closed when cmd.ProcessState is set
}

// spawn runs a command in the cluster's folder, and appends its output to a log.
func (c *Cluster) spawn(logPath string, command []string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, log, log
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // servers take settings from ETCD_* and PG* variables
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if c.user != "" && os.Geteuid() == 0 {
		if cmd.SysProcAttr.Credential, err = giveToUser(c.dir, c.user); err != nil {
			return nil, err
		}
	}

	p := &process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the thread that forked ends, so that thread must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState has the outcome
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// giveToUser gives a folder to a user, and returns the means to run as that user.
func giveToUser(dir, name string) (*syscall.Credential, error) {
	account, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	var id syscall.Credential
	if _, err := fmt.Sscan(account.Uid+" "+account.Gid, &id.Uid, &id.Gid); err != nil {
		return nil, err
	}
	return &id, os.Chown(dir, int(id.Uid), int(id.Gid))
}

func (p *process) pause() { p.signal(syscall.SIGSTOP) }

func (p *process) resume() { p.signal(syscall.SIGCONT) }

func (p *process) kill() {
	children := p.signal(syscall.SIGKILL)
	<-p.exited
	// PostgreSQL does not start while a process of the last run holds its shared memory.
	for _, child := range children {
		for !isDead(child) {
			time.Sleep(time.Millisecond)
		}
	}
}

// signal reaches the process and its children, which it returns. PostgreSQL has one for each connection, and puts each
// in a process group of its own.
func (p *process) signal(sig syscall.Signal) (children []int) {
	// Stop the parent first, so that it neither starts a child nor frees the ID of one while we signal them.
	if p.cmd.Process.Signal(syscall.SIGSTOP) != nil {
		return nil // it has exited
	}
	pid := p.cmd.Process.Pid
	for state(pid) != 'T' && !isDead(pid) {
		time.Sleep(time.Millisecond)
	}
	list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid)) // none, if it has exited
	for _, field := range bytes.Fields(list) {
		if child, err := strconv.Atoi(string(field)); err == nil && syscall.Kill(child, sig) == nil {
			children = append(children, child)
		}
	}
	_ = p.cmd.Process.Signal(sig) // fails only if it has exited
	return children
}

func isDead(pid int) bool {
	s := state(pid)
	return s == 'X' || s == 'Z'
}

// state returns the letter that ps shows for a process, and X for one that has gone.
func state(pid int) byte {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil || len(stat) == 0 {
		return 'X'
	}
	return stat[bytes.LastIndexByte(stat, ')')+2]
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// succeeds waits for the process to end by itself.
func (p *process) succeeds() bool {
	<-p.exited
	return p.cmd.ProcessState.Success()
}
