package stage

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/godmutex/go-dmutex/dmutex"
)

// A Process is an actor, as the director sees it.
type Process struct {
	Role

	stage  *Stage
	part   part
	cmd    *exec.Cmd
	cues   io.Writer
	exited chan struct{}

	last    Event
	waiting bool // at its last line
	killed  bool
}

func (s *Stage) spawn(part part) *Process {
	self, err := os.Executable()
	s.check(err)
	encoded, err := json.Marshal(part)
	s.check(err)
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), partVariable+"="+string(encoded))
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &attributes
	cues, err := cmd.StdinPipe()
	s.check(err)
	lines, err := cmd.StdoutPipe()
	s.check(err)
	s.check(cmd.Start())

	p := &Process{Role: part.Role, stage: s, part: part, cmd: cmd, cues: cues, exited: make(chan struct{})}
	s.processes = append(s.processes, p)
	go p.listen(json.NewDecoder(lines))
	return p
}

func (p *Process) listen(lines *json.Decoder) {
	for {
		e := Event{From: p}
		if lines.Decode(&e) != nil {
			break
		}
		p.stage.events <- e
	}
	_ = p.cmd.Wait() // ProcessState has the outcome
	close(p.exited)
	p.stage.events <- Event{From: p, exited: true}
}

// Stats returns the counters of the actor's node, as they stood at its last line.
func (p *Process) Stats() dmutex.Stats { return p.last.Stats }

// Cue sets off an actor that has joined. It finds the text in Actor.Brief.
func (p *Process) Cue(brief string) { p.send(cue{Brief: brief}) }

// Resume lets the actor go on from the line at which it waits.
func (p *Process) Resume() { p.send(cue{}) }

func (p *Process) send(c cue) {
	p.waiting = false
	_ = json.NewEncoder(p.cues).Encode(c) // fails only if the actor has exited, which is an event of its own
}

// Kill ends the process as a crash would: it releases nothing and tells nobody.
func (p *Process) Kill() {
	p.kill()
	p.stage.print("***", p.Name+" is killed")
}

func (p *Process) kill() {
	p.killed = true
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

// Restart starts a killed actor again at its old address, and returns when it has joined. It waits for Cue.
func (p *Process) Restart() *Process {
	p.stage.print("***", p.Name+" is started again")
	successor := p.stage.spawn(p.part)
	p.stage.Await(successor, joined)
	return successor
}

// Pause stops the whole process, as a suspended virtual machine is stopped. It needs CanPause.
func (p *Process) Pause() { p.signal(pauseSignal, "is paused (SIGSTOP)") }

// Wake undoes Pause.
func (p *Process) Wake() { p.signal(wakeSignal, "is woken (SIGCONT)") }

func (p *Process) signal(signal os.Signal, text string) {
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.stage.check(fmt.Errorf("signal %s: %w", p.Name, err))
	}
	p.stage.print("***", p.Name+" "+text)
}
