package gocron_test

import (
	"fmt"
	"log"

	"github.com/go-co-op/gocron/v2"

	"github.com/godmutex/go-dmutex/dmutex"
	dmutexcron "github.com/godmutex/go-dmutex/dmutex/gocron"
)

func ExampleNewLocker() {
	nodes, err := dmutex.Local(1, dmutex.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer nodes[0].Close()

	sent := make(chan string, 1)
	scheduler, err := scheduleReport(nodes[0], func() { sent <- "sent the report" })
	if err == nil {
		err = scheduler.Jobs()[0].RunNow()
	}
	if err != nil {
		panic(err)
	}
	fmt.Println(<-sent, scheduler.Shutdown())
	// Output: sent the report <nil>
}

func scheduleReport(node *dmutex.Node, sendReport func()) (gocron.Scheduler, error) {
	locker, err := dmutexcron.NewLocker(node, dmutexcron.Config{})
	if err != nil {
		return nil, err
	}
	scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(locker))
	if err != nil {
		return nil, err
	}
	scheduler.Start()
	_, err = scheduler.NewJob(gocron.CronJob("0 6 * * *", false), gocron.NewTask(sendReport), gocron.WithName("report"))
	return scheduler, err
}
