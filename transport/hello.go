package transport

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/godmutex/go-dmutex/internal/wire"
)

// The protocol versions that this release speaks. Two members talk if their ranges overlap.
const (
	oldestVersion = 1
	newestVersion = 2
)

// A hello is the first frame in each direction. A later release may append fields.
type hello struct {
	oldest, newest uint64        // protocol versions
	incarnation    uint64        // random; tells a process from another that has, or had, the same address
	addr           string        // advertised
	refusal        string        // if not empty, why the sender is about to hang up
	uptime         time.Duration // of the sender's transport, in whole milliseconds; since version 2
}

// knowsSignals reports whether the sender speaks version 2, which adds pings, goodbyes and the acceptor's decision.
func (h hello) knowsSignals() bool { return h.newest >= 2 }

// mismatch returns why the senders of h and peer cannot talk, or nil.
func (h hello) mismatch(peer hello) error {
	switch {
	case h.refusal != "":
		return refusal{errors.New(h.refusal)}
	case peer.refusal != "":
		return peerRefusal(peer.refusal)
	case max(h.oldest, peer.oldest) > min(h.newest, peer.newest):
		return misconfiguration{fmt.Errorf("the peer speaks protocol versions %d to %d, and this member %d to %d: "+
			"upgrade the older one", peer.oldest, peer.newest, h.oldest, h.newest)}
	}
	if _, err := parseHostPort(peer.addr); err != nil {
		return misconfiguration{fmt.Errorf("the peer's address: %w", err)}
	}
	return nil
}

func peerRefusal(text string) error { return refusal{fmt.Errorf("the peer refuses: %q", text)} }

func (h hello) encode() []byte {
	w := wire.NewWriter()
	w.Uint(h.oldest)
	w.Uint(h.newest)
	w.Uint(h.incarnation)
	w.String(h.addr)
	w.String(h.refusal)
	if h.knowsSignals() {
		w.Uint(uint64(h.uptime.Milliseconds()))
	}
	return w.Record()
}

func readHello(frames *frameReader) (hello, error) {
	record, err := frames.next(maxHello)
	if err != nil {
		return hello{}, err
	}

	r := wire.NewReader(record)
	h := hello{oldest: r.Uint(), newest: r.Uint(), incarnation: r.Uint(), addr: r.String(), refusal: r.String()}
	if r.Err() != nil {
		return hello{}, refusal{errors.New("the peer's hello is malformed")}
	}
	// The uptime only breaks ties, so a peer that gives none counts as just started.
	if h.knowsSignals() && r.More() {
		h.uptime = time.Duration(min(r.Uint(), uint64(math.MaxInt64/time.Millisecond))) * time.Millisecond
	}
	return h, nil
}
