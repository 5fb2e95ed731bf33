package server_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	rocketmq "github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire"
)

func TestASendThroughTheGatewayReachesARemotingConsumer(t *testing.T) {
	f := prepare(t)
	f.cfg.Upstream = nil
	f.start()
	from := gateway.Origin{Host: netip.MustParseAddrPort(f.Addr())}
	send := func(body string, properties ...codec.Pair) gateway.Sent {
		properties = append(properties, codec.Pair{Name: "__SHARDINGKEY", Value: "order-1"})
		sent, err := f.Gateway().Send(t.Context(), from, codec.Send{
			Group: "shop", Topic: "a-new-topic", Properties: properties, Body: []byte(body),
		})
		must(t, err)
		return sent
	}
	later := send("later", codec.Pair{Name: "TIMER_DELAY_SEC", Value: "600"})
	now := send("now")
	equal(t, "the offsets", []int64{later.QueueOffset, now.QueueOffset}, []int64{-1, 0})
	equal(t, "the held message's id", f.held()[0].Envelope.ID, later.ID)

	f.advance(10 * time.Minute)
	consumer := rocketmq.New(rocketmq.Endpoint{NameServers: []string{f.Addr()}}, rocketmq.Options{})
	defer consumer.Close()
	queue := wire.Queue{Topic: "a-new-topic", Broker: now.Broker, ID: now.Queue}
	stored, err := consumer.MaxOffset(t.Context(), queue)
	must(t, err)
	equal(t, "messages in the key's queue", stored, 2)
}
