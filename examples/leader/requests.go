package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/godmutex/go-dmutex/examples/internal/stage"
)

// checkForwarding sends a request to each follower, and checks that the leader answers it.
func checkForwarding(s *stage.Stage, cast []*stage.Process, leader *stage.Process) error {
	for _, follower := range cast {
		if follower == leader {
			continue
		}
		answerer, err := get(follower.Info)
		for began := time.Now(); err != nil && time.Since(began) < requestTimeout; answerer, err = get(follower.Info) {
			time.Sleep(10 * time.Millisecond) // it has yet to hear of the leader
		}
		if err != nil {
			return fmt.Errorf("a request to %s: %w", follower.Name, err)
		}
		if answerer != leader.Name {
			return fmt.Errorf("a request to %s was answered by %s, and %s leads", follower.Name, answerer, leader.Name)
		}
		s.Remark("a request to %s is answered by %s", follower.Name, answerer)
	}
	return nil
}

func get(addr string) (string, error) {
	client := http.Client{Timeout: requestTimeout}
	response, err := client.Get("http://" + addr)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
