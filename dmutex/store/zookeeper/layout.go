package zookeeper

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

// anyVersion makes ZooKeeper skip its check of a znode's version.
const anyVersion = -1

// A version is the version of a record. Its upper 32 bits are a positive random tag, drawn when the record is created,
// and its lower 32 bits are the znode's own version.
//
// The znode's data is the tag, in four big-endian bytes, and then the value. Its one child is named by the tag.
type version int64

const tagSize = 4

func firstVersion() version { return version(1+rand.Int64N(math.MaxInt32)) << 32 }

func (v version) tag() int32 { return int32(v >> 32) }

func (v version) znodeVersion() int32 { return int32(v) }

func (v version) tagPath(znode string) string { return fmt.Sprintf("%s/%08x", znode, v.tag()) }

func (v version) znodeData(value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(v.tag())), value...)
}

func decode(name string, data []byte, stat *zk.Stat) (store.Record, error) {
	key, err := url.PathUnescape(name)
	if err != nil || len(data) < tagSize || int32(binary.BigEndian.Uint32(data)) <= 0 {
		return store.Record{}, fmt.Errorf("its child %q is not a record: delete it, or use another Config.Prefix", name)
	}
	v := int64(binary.BigEndian.Uint32(data))<<32 | int64(uint32(stat.Version))
	return store.Record{Key: key, Version: v, Value: data[tagSize:]}, nil
}

// escape turns any string into the name of a znode.
func escape(name string) string {
	switch name {
	case "":
		return "%"
	case ".", "..":
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(name)
}
