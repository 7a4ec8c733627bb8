//go:build unix

package chaos

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/stretchr/testify/require"
)

// A process is one life of a member.
type process struct {
	member   int
	cmd      *exec.Cmd
	commands *sender
	stderr   bytes.Buffer
	exited   chan struct{}

	// Group.mu guards the rest.
	killed, closing bool
	joinedAt        Time
	usage           *Usage
	holds           map[int64]*Hold   // not yet released
	lastValid       map[string]Time   // by name
	lastSlot        Time              // when it was last granted one of the semaphore's
	replies         []chan *callReply // by the call's ID
}

func (g *Group) spawn(member int, build Build, s spec) *process {
	self, err := os.Executable()
	require.NoError(g.t, err)
	command := append(slices.Clone(s.Endpoint.Launcher), cmp.Or(build.path, self))
	p := &process{
		member: member, cmd: exec.Command(command[0], command[1:]...), exited: make(chan struct{}),
		holds: map[int64]*Hold{}, lastValid: map[string]Time{},
	}
	p.cmd.Env = append(os.Environ(), memberVariable+"=1", fmt.Sprint("GOMAXPROCS=", cmp.Or(g.Processors, 1)),
		"GORACE=halt_on_error=1 atexit_sleep_ms=0")
	p.cmd.Stderr = &p.stderr
	// If the test dies, the kernel hangs up on an orphaned process group that is stopped.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := p.cmd.StdinPipe()
	require.NoError(g.t, err)
	stdout, err := p.cmd.StdoutPipe()
	require.NoError(g.t, err)
	require.NoError(g.t, p.cmd.Start())
	p.commands = newSender(stdin)
	p.commands.send(s)
	go g.attend(p, stdout)
	return p
}

// attend records a process's reports until it exits, and fails the test if it should not have.
func (g *Group) attend(p *process, stdout io.Reader) {
	defer close(p.exited)
	for reports := gob.NewDecoder(stdout); ; {
		var r report
		if reports.Decode(&r) != nil {
			break
		}
		if a := g.record(p, r); a != nil {
			p.commands.send(command{Answer: a})
		}
	}
	g.Network.route(p.member, "")
	err := p.cmd.Wait()

	g.mu.Lock()
	defer g.mu.Unlock()
	asked := p.killed || p.closing && err == nil
	if !asked || p.stderr.Len() > 0 {
		g.t.Errorf("member %d ended with %v:\n%s", p.member, p.cmd.ProcessState, &p.stderr)
	}
}

func (g *Group) record(p *process, r report) *answer {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch h := p.holds[r.Hold]; r.Kind {
	case listening:
		g.Network.route(p.member, r.Addr)
	case joined:
		p.joinedAt = r.At
	case measured:
		p.usage = r.Usage
	case replied:
		p.replies[r.Reply.ID] <- r.Reply
	case granted:
		h = &Hold{Grant: *r.Grant, Member: p.member}
		p.holds[r.Hold], g.history = h, append(g.history, h)
		if h.isSlot() {
			p.lastSlot = h.Granted
		}
	case checked:
		h.Checked = r.At
		for _, name := range h.Names {
			p.lastValid[name] = max(p.lastValid[name], r.At)
		}
	case reading:
		value, accepted := g.register(h.Names[0]).read(h)
		return &answer{Hold: r.Hold, Accepted: accepted, Value: value}
	case writing:
		return &answer{Hold: r.Hold, Accepted: g.register(h.Names[0]).write(h, r.Value)}
	case released:
		h.Released, h.Lost, h.Ended = true, r.Lost, r.At
		delete(p.holds, r.Hold)
	}
	return nil
}

// hasExited is also true of a spare's process before its first launch, which is nil.
func (p *process) hasExited() bool {
	if p == nil {
		return true
	}
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) signal(sig syscall.Signal) {
	_ = p.cmd.Process.Signal(sig) // fails only if it has exited, which attend judges
}
