// Package grant is the contract between the engine and its one source of grants.
//
// A grant is a member's right to a name, and the engine shares it out among the member's own callers. A source is one
// run of an algorithm, with the hand-over that began it: package handover runs one for each view, and package term one
// for each coordinator. When a source is replaced, the new one asks the engine for its claims, and from then on treats
// them as requests. So the engine need not know whether a grant came from the algorithm or was carried over.
package grant

import (
	"time"

	"github.com/godmutex/go-dmutex/internal/algorithm"
)

// A Source decides which member has each name.
type Source interface {
	// Open reports whether the hand-over is complete at this member. Until then no new hold may start.
	Open() bool

	// HasRoom reports whether Request, Extend and Release may be called now. They may not before the source is open,
	// or while too much waits to be sent to a member that they depend on. Only a grant that is not wanted may always
	// be released.
	HasRoom() bool

	// Request asks for a name for which this member has neither a request nor a claim. The Host hears Granted.
	Request(name string, mode algorithm.Mode)

	// Extend says that more readers wait to join a shared grant which the Host was told is wanted. A source that said
	// so only because it could not tell now finds out.
	Extend(name string)

	// Release ends this member's request or claim for a name, whether or not it has been granted.
	Release(name string)

	// StartProbe asks who, at any member, really uses a name in a way that keeps out the given mode. The Host hears
	// Found whenever there is more to tell, until EndProbe. The engine never uses an ID twice.
	StartProbe(id uint64, name string, mode algorithm.Mode)
	EndProbe(id uint64)

	// CanWatch reports whether all members understand StartWatch.
	CanWatch() bool

	// StartWatch asks who holds a name. The Host hears Heard now and after each change, until EndWatch.
	StartWatch(id uint64, question Question)
	EndWatch(id uint64)

	// UseChanged says that Host.Use or Host.Holders may now give another answer for the name.
	UseChanged(name string)

	// IsObserved reports whether a probe or a watch stands at the name. If none does, UseChanged need not be called.
	IsObserved(name string) bool

	// Step does some of the work that needs no packet or timer, and reports whether there was any.
	Step() bool

	// StepInBackground is Step for the passes that must not keep a caller of some other name waiting. The engine calls
	// it only when it has nothing else to do.
	StepInBackground() bool

	// Clock returns the clock from which fencing tokens are drawn.
	Clock() *Clock
}

// A Host is the engine as a Source sees it. It never calls back into the source from these methods.
type Host interface {
	// Granted and Wanted are those of algorithm.Host. A claim of a holder counts as granted from the start.
	Granted(name string)
	Wanted(name string, wanted bool)

	// NextClaim returns one more name that the member holds or awaits. It returns false at the end, and also when the
	// event's Budget is spent; AllClaimed tells the two apart.
	NextClaim() (Claim, bool)
	AllClaimed() bool

	// Use returns what a probe of the name finds at this member.
	Use(name string) Use

	// Found passes on what one of this member's probes has found at some member.
	Found(id uint64, finding Finding)

	// Holders returns this member's valid holds of a name, at most MaxHolders. The caller may keep them.
	Holders(name string) []Holder

	// Revoke revokes this member's hold that a question names, if it has it.
	Revoke(q Question) Outcome

	// Heard passes on the answer to one of this member's watches.
	Heard(id uint64, holders []Holder, outcome Outcome)

	// Intern turns a name in a packet into a string, without allocating if the name is in use here.
	Intern(name []byte) string
}

// A Claim is a name that a member held or awaited when its source was replaced.
type Claim struct {
	Name    string
	Mode    algorithm.Mode
	Holding bool // otherwise waiting

	// When a waiter began to ask, as a Clock's stamp and as the time since. They keep its place in line.
	Stamp uint64
	Age   time.Duration
}

// A Finding is what a probe has found at one member or, combined, at all. The values go on the wire.
type Finding uint8

// A reader is not kept out by other readers, unless a writer waits behind them. The two may be at different members.
const (
	FoundReader Finding = 1 << iota
	FoundWriterWaiting
	FoundBusy = FoundReader | FoundWriterWaiting
)

// A Use is what a probe in each mode finds at one member. A cached grant is no use, and nor is an unfinished try.
type Use [2]Finding
