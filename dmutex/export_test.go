package dmutex

// Idle reports whether a node remembers nothing about any name.
func Idle(n *Node) bool {
	n.lock()
	defer n.unlock()
	return n.member.Idle()
}
