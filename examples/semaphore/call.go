package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/godmutex/go-dmutex/dmutex"
)

// limit is how many calls the API takes at once, from all processes together.
const limit = 4

// call waits for a slot, and calls the API with it. The request is cancelled if the slot is lost.
func call(ctx context.Context, node *dmutex.Node, url string) (slot int, err error) {
	err = node.Semaphore("api", limit).Do(ctx, func(ctx context.Context, hold *dmutex.Hold) error {
		slot = hold.Slot() // no other call has it, so it could pick one of four API keys
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s?key=%d", url, slot), nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	return slot, err
}
