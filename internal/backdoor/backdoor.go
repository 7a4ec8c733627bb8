// Package backdoor lets the module's other packages reach into a dmutex.Node without widening its API.
// Package dmutex sets the functions.
package backdoor

// Expire ends the lease of a *dmutex.Node.
var Expire func(node any)
