// Package gocron lets replicas that each run a scheduler of github.com/go-co-op/gocron/v2 run each tick of a job once.
//
//	locker, err := dmutexcron.NewLocker(node, dmutexcron.Config{})
//	if err != nil {
//		return err
//	}
//	scheduler, err := gocron.NewScheduler(gocron.WithDistributedLocker(locker))
//
// A [Locker] gives each tick to the first replica that asks. It needs schedules that agree: CronJob, DailyJob and the
// like, or a DurationJob with one WithStartAt on all replicas. For other schedules, an [Elector] has one replica run
// every job.
//
// Shut the scheduler down before the node. gocron does not let either type end a job's context, so a job goes on
// if its lock is lost. A job that must stop then, or that needs a fencing token, should call Node.Do itself.
package gocron
