package wire

// PeekChannel returns the channel of an encoded packet without decoding it. Both the version and the channel are small
// numbers, which take one byte each. It returns no channel that DecodePacket would disagree with.
func PeekChannel(packet []byte) Channel {
	if len(packet) < 2 || packet[0] != Version {
		return 0
	}
	return Channel(packet[1])
}
