package transport_test

import (
	"fmt"
	"log"

	"github.com/godmutex/go-dmutex/transport"
)

func ExampleListenTCP() {
	cfg := transport.TCPConfig{Secret: []byte("read this from a file, and make it random")}
	server, err := transport.ListenTCP("127.0.0.1:0", cfg)
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()
	client, err := transport.ListenTCP("127.0.0.1:0", cfg)
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	server.Receive(func(from string, msg []byte) { server.Send(from, fmt.Appendf(nil, "hello, %s", msg)) })
	replies := make(chan string, 1)
	client.Receive(func(_ string, msg []byte) { replies <- string(msg) })

	client.Send(server.Addr(), []byte("Alice"))
	fmt.Println(<-replies)
	// Output: hello, Alice
}

func ExampleNetwork() {
	network := transport.NewNetwork()
	alice, _ := network.Listen("alice") // fails only if the address is in use
	defer alice.Close()
	bob, _ := network.Listen("bob")
	defer bob.Close()

	inbox := make(chan string, 1)
	bob.Receive(func(from string, msg []byte) { inbox <- from + ": " + string(msg) })

	network.Cut("alice", "bob")
	alice.Send("bob", []byte("lost"))
	network.Heal()
	alice.Send("bob", []byte("delivered"))
	fmt.Println(<-inbox)
	// Output: alice: delivered
}
