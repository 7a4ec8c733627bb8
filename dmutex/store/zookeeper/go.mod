module github.com/godmutex/go-dmutex/dmutex/store/zookeeper

go 1.26

require (
	github.com/go-zookeeper/zk v1.0.2
	github.com/godmutex/go-dmutex v0.0.0-20270102105739-c94635810dcf
)
