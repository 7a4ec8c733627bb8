package driver

import "github.com/godmutex/go-dmutex/internal/engine"

// The driver starts no inquiry and sets no MaxHold, so the member never calls these.

func (h *memberHost) Revoked(*engine.Request, string) {}
func (h *memberHost) Heard(*engine.Inquiry)           {}
