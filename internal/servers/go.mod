module github.com/godmutex/go-dmutex/internal/servers

go 1.26
