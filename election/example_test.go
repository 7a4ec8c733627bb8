package election_test

import (
	"fmt"
	"log"

	"github.com/godmutex/go-dmutex/election"
	"github.com/godmutex/go-dmutex/transport"
)

// Three peers in one process elect the highest, and the next when that one stops. Between processes, use
// transport.ListenTCP.
func Example() {
	peers := []election.Peer{{Addr: "ash", Priority: 1}, {Addr: "birch", Priority: 2}, {Addr: "cedar", Priority: 3}}
	network := transport.NewNetwork()
	electors := make(map[string]*election.Elector)
	for _, peer := range peers {
		listener, err := network.Listen(peer.Addr)
		if err != nil {
			log.Fatal(err)
		}
		elector, err := election.Start(election.Config{Transport: listener, Peers: peers})
		if err != nil {
			log.Fatal(err)
		}
		defer elector.Close()
		electors[peer.Addr] = elector
	}

	changes := electors["ash"].Changes()
	fmt.Println("ash follows", <-changes)
	electors["cedar"].Close()
	fmt.Println("ash follows", <-changes)
	// Output:
	// ash follows cedar
	// ash follows birch
}
