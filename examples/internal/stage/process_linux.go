package stage

import "syscall"

// No hang-up comes if a process of the same session adopts the actor, as the first one in a container may.
func init() { attributes.Pdeathsig = syscall.SIGKILL }
