// Dmutex runs commands under a cluster-wide lock, votes as a witness, and shows who holds and awaits each lock.
//
//	dmutex serve  --listen ADDR --group G --voters A,B,C [--clients] [--http ADDR]
//	dmutex run    --via ADDR[,ADDR] --group G [--shared] [--wait D] NAME -- COMMAND...
//	dmutex run    --listen ADDR --group G --voters A,B,C [--shared] [--wait D] NAME -- COMMAND...
//	dmutex status --group G [--lock NAME] [--watch] [--json] ADDR
//	dmutex revoke --group G --token T ADDR NAME
//
// `dmutex help COMMAND` lists the flags of each.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
)

// The exit statuses of dmutex itself come from sysexits.h and the shell, so they seldom clash with those of a command.
const (
	exitUsage       = 64
	exitUnavailable = 69
	exitLost        = 70
	exitTimedOut    = 75
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignal      = 128 // plus its number
)

// An exit is an error that sets the process's exit status. If err is nil, nothing is printed.
type exit struct {
	status int
	err    error
}

func (e exit) Error() string { return fmt.Sprint(e.err) }

func (e exit) Unwrap() error { return e.err }

// asExit gives a status to an error that has none.
func asExit(err error) exit {
	failure := exit{exitUnavailable, err}
	errors.As(err, &failure)
	return failure
}

func usageErrorf(format string, args ...any) error {
	return exit{exitUsage, fmt.Errorf(format, args...)}
}

const overview = `dmutex gives a cluster named locks, with no lock server and no disk.

Usage:
  dmutex serve  --listen ADDR --group G --voters A,B,C [--clients] [--http ADDR]
  dmutex run    --via ADDR[,ADDR] --group G [--shared] [--wait D] NAME -- COMMAND...
  dmutex run    --listen ADDR --group G --voters A,B,C [--shared] [--wait D] NAME -- COMMAND...
  dmutex status --group G [--lock NAME] [--watch] [--json] ADDR
  dmutex revoke --group G --token T ADDR NAME

Commands:
  serve    keep a group alive, as a witness that only votes or as a full member
  run      run a command under a lock, as flock(1) does on one machine
  status   show who holds each lock, and who waits
  revoke   end a hold whose owner is stuck

"dmutex help COMMAND" lists its flags, and "dmutex --version" prints the version.
`

func main() {
	err := dispatch(os.Args[1:])
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	failure := asExit(err)
	if failure.err != nil {
		say("%s", describe(failure.err))
	}
	os.Exit(failure.status)
}

func dispatch(args []string) error {
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, overview)
		return exit{status: exitUsage}
	}
	if command := internalCommands[args[0]]; command != nil {
		return command(args[1:])
	}
	switch strings.ToLower(args[0]) {
	case "serve":
		return serve(args[1:])
	case "run":
		return run(args[1:])
	case "status":
		return showStatus(args[1:])
	case "revoke":
		return revoke(args[1:])
	case "version", "--version", "-version":
		fmt.Printf("dmutex %s %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	case "help", "--help", "-help", "-h":
		if len(args) > 1 {
			return dispatch([]string{args[1], "--help"})
		}
		fmt.Print(overview)
	default:
		name, _, _ := strings.Cut(args[0], "=") // the value of a misplaced flag might be a secret
		return usageErrorf("unknown command %q: start with serve, run, status, revoke or help", name)
	}
	return nil
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "(unknown)"
	}
	return cmp.Or(info.Main.Version, "(devel)")
}
