package main

import (
	"context"
	"math"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

type redisDriver struct{ locks *redsync.Redsync }

func openRedis(spec Spec) (driver, error) {
	var pools []redsyncredis.Pool
	for _, addr := range spec.Servers {
		client := redis.NewClient(&redis.Options{Addr: addr, PoolSize: manyGoroutines})
		// redsync would carry on with two servers of three, and the figures would be for less work.
		if err := client.Ping(context.Background()).Err(); err != nil {
			return nil, err
		}
		pools = append(pools, goredis.NewPool(client))
	}
	return redisDriver{redsync.New(pools...)}, nil
}

func (d redisDriver) session(context.Context) (session, error) {
	options := []redsync.Option{
		redsync.WithExpiry(lease), redsync.WithRetryDelay(time.Millisecond), redsync.WithTries(math.MaxInt),
	}
	return func(name string) mutex { return redisMutex{d.locks.NewMutex(name, options...)} }, nil
}

type redisMutex struct{ *redsync.Mutex }

func (m redisMutex) lock() error { return m.Lock() }

func (m redisMutex) unlock() error {
	_, err := m.Unlock()
	return err
}
