//go:build linux && cgo

package main

/*
#include <signal.h>

static sigset_t ignored;

// A constructor runs before the Go runtime, which installs its own handlers and does not tell what they replaced.
__attribute__((constructor)) static void record_ignored(void) {
	sigemptyset(&ignored);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		if (sigaction(number, 0, &action) == 0 && action.sa_handler == SIG_IGN) {
			sigaddset(&ignored, number);
		}
	}
}

static int was_ignored(int number) { return sigismember(&ignored, number) == 1; }
*/
import "C"

import "syscall"

// signalsIgnoredAtStart returns the signals that this process inherited as ignored.
func signalsIgnoredAtStart() (signals []syscall.Signal) {
	for number := C.int(1); number < C.NSIG; number++ {
		if C.was_ignored(number) != 0 {
			signals = append(signals, syscall.Signal(number))
		}
	}
	return signals
}
