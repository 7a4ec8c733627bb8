package main

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
)

// The main goroutine stays on the first thread, because the kernel sends the parent-death signal when the thread that
// started the command ends, and Go may end any other thread.
func init() { runtime.LockOSThread() }

// ownExecutable names the very file that this process runs, even after an upgrade has replaced or deleted it.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

const commandDiesWithSupervisor = true

// dieWithParent has the kernel kill the command when the supervisor dies, in case run dies at the same time.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

// adoptOrphans makes this process, in place of init, the parent of each descendant whose own parent ends.
func adoptOrphans() {
	const prSetChildSubreaper = 36
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0) // every kernel since 3.4 has it
}

// listProcesses returns the processes that /proc shows, apart from those that end while it is read.
func listProcesses() (processes []processInfo) {
	ownSession, _, _ := syscall.RawSyscall(syscall.SYS_GETSID, 0, 0, 0)
	entries, _ := os.ReadDir("/proc") // it is mounted, or the supervisor could not have started
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// The line begins "pid (name) state parent group session", and the name may itself hold parentheses.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		nameStart, nameEnd := bytes.IndexByte(stat, '(')+1, bytes.LastIndexByte(stat, ')')
		if nameEnd < nameStart {
			continue
		}
		p := processInfo{pid: pid, name: string(stat[nameStart:nameEnd])}
		var state string
		var session int
		if _, err := fmt.Sscan(string(stat[nameEnd+1:]), &state, &p.parent, &p.group, &session); err == nil {
			p.zombie, p.inOtherSession = state == "Z", session != int(ownSession)
			processes = append(processes, p)
		}
	}
	return processes
}
