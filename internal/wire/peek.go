package wire

// PeekChannel returns the channel of an encoded packet without decoding it. Both the version and the channel are small
// numbers, which take one byte each. The result means nothing if the packet is malformed.
func PeekChannel(packet []byte) Channel {
	if len(packet) < 2 {
		return 0
	}
	return Channel(packet[1])
}
