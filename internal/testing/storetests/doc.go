// Package storetests runs the outside stores against real servers. It is a module of its own, so that the modules
// that users install require neither a driver nor anything internal.
package storetests
