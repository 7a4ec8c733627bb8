//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
)

// A processTree is the processes of a job: the command's process group and, on Linux, every descendant of root.
type processTree struct {
	root   int
	spared []int // children of root that are no part of the job
	group  int   // zero until the command has started

	groupGone     bool // the group's number may since have been given to a stranger
	metUnkillable bool
}

// A processInfo describes a process at the moment of listing.
type processInfo struct {
	pid, parent, group int
	name               string
	inOtherSession     bool // than that of this process
	zombie             bool
}

func (t *processTree) descendants() []processInfo {
	children := map[int][]processInfo{}
	for _, p := range listProcesses() {
		if !slices.Contains(t.spared, p.pid) {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	found := children[t.root]
	delete(children, t.root) // the list is no snapshot, so a reused number could make a cycle
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
		delete(children, found[i].pid)
	}
	return found
}

// inheritedChildren returns the children that this process had before it became dmutex, such as the logger in
// `exec dmutex run ... > >(logger)`.
func inheritedChildren() (pids []int) {
	if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); errors.Is(err, syscall.ECHILD) {
		return nil
	}
	for _, p := range listProcesses() {
		if p.parent == os.Getpid() {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

// signalGroup returns ESRCH if the command's process group is empty, and EPERM if all in it belong to another user.
func (t *processTree) signalGroup(signal syscall.Signal) error {
	if t.group == 0 || t.groupGone {
		return syscall.ESRCH
	}
	err := syscall.Kill(-t.group, signal)
	t.groupGone = errors.Is(err, syscall.ESRCH)
	return err
}

func (t *processTree) groupIsGone() bool { return errors.Is(t.signalGroup(0), syscall.ESRCH) }

// signalOutsideGroup reaches the descendants that a signal to the command's process group misses.
func (t *processTree) signalOutsideGroup(signal syscall.Signal) {
	for _, p := range t.descendants() {
		if p.group != t.group {
			_ = syscall.Kill(p.pid, signal)
			_ = syscall.Kill(p.pid, syscall.SIGCONT) // a stopped process would not act on the signal
		}
	}
}

// hasOnlyOtherSessions reports whether some processes are left, and all of them have left the command's session.
func (t *processTree) hasOnlyOtherSessions() bool {
	if !t.groupIsGone() {
		return false
	}
	left := t.descendants()
	return len(left) > 0 && !slices.ContainsFunc(left, func(p processInfo) bool { return !p.inOtherSession })
}

// kill sends SIGKILL to every process that it finds. Others may be born meanwhile, so the caller repeats it until none
// is left. The first time that a process may not be killed, it returns a complaint for the user.
func (t *processTree) kill(spareOtherSessions bool) (complaint string) {
	if errors.Is(t.signalGroup(syscall.SIGKILL), syscall.EPERM) {
		complaint = fmt.Sprintf("cannot kill process group %d, which belongs to another user", t.group)
	}
	for _, p := range t.descendants() { // parents first, so that none goes on to its next step when its child dies
		if p.inOtherSession && spareOtherSessions {
			continue
		}
		if p.inOtherSession && p.group > 1 {
			// Only descendants can be in that session, and a signal to a group also catches a child that is being born.
			_ = syscall.Kill(-p.group, syscall.SIGKILL)
		}
		if errors.Is(syscall.Kill(p.pid, syscall.SIGKILL), syscall.EPERM) && !p.zombie {
			complaint = fmt.Sprintf("cannot kill process %d (%q), which belongs to another user", p.pid, p.name)
		}
	}
	if t.metUnkillable {
		return ""
	}
	t.metUnkillable = complaint != ""
	return complaint
}
