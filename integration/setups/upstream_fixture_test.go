//go:build integration

package setups_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// rawProducer sends to one broker of a topic, wherever an endpoint's route puts it.
type rawProducer struct {
	conn          *rig.Conn
	topic, broker string
}

func newRawProducer(t *testing.T, e rig.Endpoint, topic, broker string) rawProducer {
	t.Helper()
	var addr string
	rig.Eventually(t, func() error {
		route, err := e.Route(topic)
		if err != nil {
			return err
		}
		for _, b := range route.Brokers {
			if b.Name == broker {
				addr = b.Addrs[codec.MasterID]
				return nil
			}
		}
		return fmt.Errorf("topic %s is not on %s", topic, broker)
	})
	return rawProducer{conn: rig.Dial(t, addr), topic: topic, broker: broker}
}

func (p rawProducer) request(queue int, key string, properties ...codec.Pair) *codec.Command {
	send := rig.NewSend(p.topic, queue, key)
	send.Broker = p.broker
	for _, property := range properties {
		send.Properties.Set(property.Name, property.Value)
	}
	return send.Command()
}

// expect sends a message and checks the code of the answer.
func (p rawProducer) expect(
	t *testing.T, code codec.Code, queue int, key string, properties ...codec.Pair,
) *codec.Command {
	t.Helper()
	reply := p.conn.Call(t, p.request(queue, key, properties...))
	if reply.Code != code {
		t.Fatalf("send %s to %s: code %d (%s), want %d", key, p.topic, reply.Code, reply.Remark, code)
	}
	return reply
}

func timerIn(d time.Duration) codec.Pair {
	return rig.Pair("TIMER_DELIVER_MS", rig.Now().Add(d).String())
}

// awaitQueueHolds waits until a queue has just these bodies, in this order.
func awaitQueueHolds(t *testing.T, b *rig.Broker, topic string, queue int, want ...string) {
	t.Helper()
	rig.Eventually(t, func() error {
		var got []string
		for _, record := range b.ReadQueue(t, topic, queue) {
			got = append(got, string(record.Body))
		}
		if slices.Equal(got, want) {
			return nil
		}
		return fmt.Errorf("queue %d of %s on %s holds %q, want %q", queue, topic, b.Name, got, want)
	})
}

// expectPending checks how many messages tminus lists with these flags.
func expectPending(t *testing.T, tminus *rig.Tminus, want int, flags ...string) {
	t.Helper()
	exported := tminus.Pending(t, "", append([]string{"export"}, flags...)...)
	if got := strings.Count(exported, "\n"); got != want {
		t.Fatalf("tminus has %d messages with %q, want %d:\n%s", got, flags, want, exported)
	}
}

func errorOfReply(reply *codec.Command) error {
	if reply.Code != codec.Success {
		return fmt.Errorf("code %d: %s", reply.Code, reply.Remark)
	}
	return nil
}
