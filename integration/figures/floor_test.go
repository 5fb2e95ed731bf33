//go:build integration

package figures_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bench"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/policy"
)

// bareBatches times the broker's own share of a burst: the batches that tminus would send,
// built beforehand, with one in flight for each queue.
func bareBatches(b *testing.B, e rig.Endpoint) (seconds samples) {
	topic, addr := e.NewTopic(b, "floor"), e.BrokerAddr(b, "broker-a", codec.MasterID)
	direct, asking := client.New(client.Endpoint{}, client.Options{}), rig.Dial(b, addr)
	defer direct.Close()
	settings := compat.ParseSettings(asking.Call(b, codec.NewRequest(codec.GetBrokerConfig)))
	each := bench.DefaultConfig().Burst / topic.Queues
	for round := range rounds {
		batches := make([][]*codec.Command, topic.Queues)
		for queue := range batches {
			for left := each; left > 0; left -= delay.QueueFlight {
				batches[queue] = append(batches[queue],
					releasedBatch(topic.Name, queue, min(left, delay.QueueFlight), settings))
			}
		}
		start := time.Now()
		var senders errgroup.Group
		for _, queue := range batches {
			senders.Go(func() error {
				for _, batch := range queue {
					if reply, err := direct.CallAddr(b.Context(), addr, batch); err != nil || !reply.Code.IsStored() {
						return fmt.Errorf("a batch got %+v: %w", reply, err)
					}
				}
				return nil
			})
		}
		must(b, senders.Wait())
		for queue := 0; queue < topic.Queues; {
			end, err := asking.Call(b,
				rig.QueueRequest(codec.GetMaxOffset, "", topic.Name, queue)).Fields.Int64("offset")
			if must(b, err); end >= int64((round+1)*each) {
				queue++
			} else {
				time.Sleep(10 * time.Millisecond)
			}
		}
		seconds = append(seconds, time.Since(start).Seconds())
	}
	return seconds
}

func releasedBatch(topic string, queue, size int, broker compat.Settings) *codec.Command {
	sends, now := make([]codec.Send, size), time.Now().UnixMilli()
	for i := range sends {
		id := fmt.Sprintf("%016X%016X", rand.Uint64(), rand.Uint64())
		sends[i] = codec.Send{
			Group: "floor", Topic: topic, Template: compat.TemplateTopic, TemplateQueues: 4, Queue: int32(queue),
			BornTime:   now - int64(i),
			Properties: codec.Pairs{codec.Int(compat.PropertyStartDeliverTime, now)},
			Body:       make([]byte, bench.DefaultConfig().Size),
		}
		policy.MarkReleased(&sends[i], id, 1, now)
	}
	batch := policy.Batch(nil, sends, broker)
	return batch.Command()
}
