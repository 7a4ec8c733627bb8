package raftstore

// Group returns the ID of the group that last served this member, or zero if none has. While Config.Done runs with a
// result that the store gave, it is the ID of the group that gave it.
func (n *Node) Group() uint64 { return n.client.group }
