module github.com/godmutex/go-dmutex/dmutex/gocron

go 1.26

require (
	github.com/go-co-op/gocron/v2 v2.12.1
	github.com/jonboulle/clockwork v0.4.0
	github.com/godmutex/go-dmutex v0.0.0-20270102105739-c94635810dcf
	github.com/stretchr/testify v1.12.1
	go.uber.org/zap v1.28.0
)

require (
	github.com/google/uuid v1.6.0 // indirect
	github.com/philhofer/fwd v1.2.0 // indirect
	github.com/robfig/cron/v3 v3.0.1 // indirect
	github.com/tinylib/msgp v1.6.5 // indirect
	go.etcd.io/raft/v3 v3.7.0 // indirect
	go.uber.org/multierr v1.10.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/exp v0.0.0-20240613232115-7f521ea00fb8 // indirect
	google.golang.org/protobuf v1.36.11 // indirect
)
