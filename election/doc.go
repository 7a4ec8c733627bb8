// Package election picks a coordinator among a fixed list of peers, with the Bully or the ring algorithm.
//
// If you want one of your replicas to be the leader, use [github.com/godmutex/go-dmutex/dmutex.Node.Lead] instead.
// It never has two leaders at once, and this package may. An [Elector] takes silence for a crash, so each side of a
// partition elects its own coordinator, and a paused one does not know that it has been replaced.
//
// The live peer with the highest priority wins, and among equals the one with the highest address.
//
//	elector, err := election.Start(election.Config{Transport: tcp, Peers: peers})
//	if err != nil {
//		return err
//	}
//	defer elector.Close()
//	for coordinator := range elector.Changes() {
//		log.Println("now following", coordinator)
//	}
package election
