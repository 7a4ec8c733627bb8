package dmutex

type statusExchange struct{}

func (n *Node) receiveStatus(string, []byte) {}
