package grpc

import (
	"cmp"
	"crypto/md5"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// outbound is what both protocols show of a stored message, besides its record's own fields.
type outbound struct {
	id, tag, shardingKey, trace string
	bornHost, storeHost         string
	keys                        []string
	properties                  map[string]string
	// digest is MD5, which is the only one that all clients write alike.
	digest            string
	kind              v2pb.MessageType
	born, stored, due *timestamppb.Timestamp
}

func (c *call) outbound(m *consume.Message) outbound {
	out := outbound{
		id: text(m.ID(c.from.Host)), tag: text(m.Properties.Get(codec.PropertyTags)),
		shardingKey: text(m.ShardingKey()), trace: text(m.Properties.Get(wire.PropertyTraceContext)),
		bornHost:  text(cmp.Or(m.Properties.Get(wire.PropertyBornHost), m.BornHost.Addr().String())),
		storeHost: c.from.Host.String(), // clients are never told a broker's own address
		digest:    fmt.Sprintf("%X", md5.Sum(m.Body)), kind: v2pb.MessageType_NORMAL,
		born: timestamp(m.BornTime), stored: timestamp(m.StoreTime),
	}
	for _, key := range m.Keys() {
		out.keys = append(out.keys, text(key))
	}
	for _, p := range m.Properties {
		if wire.IsSystemProperty(p.Name) {
			continue
		}
		if out.properties == nil {
			out.properties = map[string]string{}
		}
		out.properties[text(p.Name)] = text(p.Value)
	}
	if due := m.Due(); due > 0 {
		out.due = timestamp(due)
	}

	switch {
	case strings.EqualFold(m.Properties.Get(codec.PropertyTransaction), "true"):
		out.kind = v2pb.MessageType_TRANSACTION
	case out.due != nil:
		out.kind = v2pb.MessageType_DELAY
	case out.shardingKey != "":
		out.kind = v2pb.MessageType_FIFO
	}
	return out
}

// latestTime is the end of the year 9999. Java fails a whole reply for a time after it.
const latestTime = 253_402_300_799_999

func timestamp(millis int64) *timestamppb.Timestamp {
	return timestamppb.New(time.UnixMilli(min(max(millis, 0), latestTime)))
}
