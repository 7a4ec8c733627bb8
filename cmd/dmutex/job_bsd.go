//go:build unix && !linux

package main

import "syscall"

// bindToParent leaves it to the guard.
func bindToParent(*syscall.SysProcAttr) {}
