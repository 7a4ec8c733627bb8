module github.com/godmutex/go-dmutex/internal/testing/servers

go 1.26
