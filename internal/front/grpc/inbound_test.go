package grpc

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/wire/v1pb"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// Whatever is accepted must keep its properties apart when it is stored.
func FuzzInbound(f *testing.F) {
	seed, _ := proto.Marshal(&v2pb.Message{
		Body: []byte("body"), UserProperties: map[string]string{"a": "b"},
		SystemProperties: &v2pb.SystemProperties{
			MessageId: "1", Keys: []string{"k"}, DeliveryTimestamp: timestamppb.Now(),
		},
	})
	f.Add(seed)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var newer v2pb.Message
		var older v1pb.Message
		_, _ = proto.Unmarshal(encoded, &newer), proto.Unmarshal(encoded, &older) // a part is as good
		second, _ := inboundV2(&newer)
		for _, in := range []inbound{inboundV1(&older), second} {
			send, err := in.toSend(1 << 20)
			stored := codec.ParseProperties(codec.FormatProperties(send.Properties))
			if err == nil && !slices.Equal(stored, send.Properties) {
				t.Fatalf("%q is stored as %q", send.Properties, stored)
			}
		}
	})
}

// Whatever a remoting producer has stored, a reply with it can be written.
func FuzzOutbound(f *testing.F) {
	f.Add("TAGS\x01\xff\x02KEYS\x01a \xfe\x02\xfd\x01\xfc\x02UNIQ_KEY\x01\xfb\x02RETRY_TOPIC\x01\xfa", int64(-1))
	f.Add("__STARTDELIVERTIME\x019223372036854775807\x02__SHARDINGKEY\x01\xff", int64(1<<62))
	f.Fuzz(func(t *testing.T, properties string, born int64) {
		m := &consume.Message{
			Record: codec.Record{Topic: "%DLQ%shop", Properties: codec.ParseProperties(properties), BornTime: born},
		}
		newer := new(call).messageV2(nil, m)
		for _, reply := range []proto.Message{new(call).messageV1(nil, m), newer} {
			if _, err := proto.Marshal(reply); err != nil {
				t.Fatal(err)
			}
		}
		if err := newer.GetSystemProperties().GetBornTimestamp().CheckValid(); err != nil {
			t.Fatal(err)
		}
	})
}
