//go:build integration

package integration_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestEmbeddedClientScenarios(t *testing.T) {
	e := rig.StartEmbedded(t).Endpoint
	libraries := []*rig.Library{
		rig.ONS179, rig.ONS180, rig.ONS184, rig.ONS1888, rig.Java420, rig.Java497, rig.Java550, rig.Go,
	}
	for _, lib := range rig.Sample(2, libraries) {
		inParallel(t, lib.Name, func(t *testing.T) { runClientScenarios(t, e, lib) })
	}
}

// The programs create no topic and no group, as a newcomer's would not.
func TestEmbeddedServesJavaFeatures(t *testing.T) {
	rig.OnTurn(t, 1)
	t.Parallel()
	apache := []string{
		"lite pull: [0, 1, 2]",
		"broadcast: [all] and [all]",
		"tags: [green, red]",
		"SQL: [dear]",
		"wrong SQL: refused with 23",
		"request: re: ping",
		"trace: [Pub, SubAfter, SubBefore]",
	}
	ons := []string{
		"broadcast: [all] and [all]",
		"tags: [green, red]",
		"SQL: [dear]",
		"transaction ids: the executor's matches, the checker's matches",
	}
	for _, c := range rig.Sample(1, []struct {
		peer, program string
		want          []string
	}{
		{"apache-4.9.7", "ApacheFeatures.java", apache},
		{"apache-5.5.0", "ApacheFeatures.java", apache},
		{"ons-1.8.0", "OnsFeatures.java", ons},
		{"ons-1.8.8.8", "OnsPull.java", []string{"pull: [0, 1, 2], committed 3"}},
	}) {
		inParallel(t, c.peer, func(t *testing.T) {
			out := rig.RunProgram(t, c.peer, c.program, rig.StartEmbedded(t).Endpoint)
			for _, line := range c.want {
				if !slices.Contains(strings.Split(out, "\n"), line) {
					t.Errorf("no line %q in:\n%s", line, out)
				}
			}
		})
	}
}

func TestEmbeddedServesGoFiltersAndReplies(t *testing.T) {
	t.Parallel()
	addr := string(rig.StartEmbedded(t).Endpoint)
	names, conn := primitive.NewPassthroughResolver([]string{addr}), rig.Dial(t, addr)
	p, err := rocketmq.NewProducer(producer.WithNsResolver(names), producer.WithInstanceName(rig.Unique("producer")),
		producer.WithGroupName("GID_asking"), producer.WithSendMsgTimeout(15*time.Second))
	must(t, err)
	must(t, p.Start())
	t.Cleanup(func() { must(t, p.Shutdown()) })

	for topic, selector := range map[string]consumer.MessageSelector{
		"by-tag": {Type: consumer.TAG, Expression: "贵 || other"},
		"by-sql": {Type: consumer.SQL92, Expression: "price > 100"},
	} {
		c, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(names),
			consumer.WithInstance(rig.Unique("consumer")), consumer.WithGroupName("GID_"+topic))
		must(t, err)
		replied := make(chan error, 16)
		must(t,
			c.Subscribe(topic, selector,
				func(ctx context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
					reply, err := consumer.CreateReplyMessage(messages[0], nil)
					if err == nil {
						// the library drops the body that it is given
						reply.Body = append([]byte("re: "), messages[0].Body...)
						_, err = p.SendSync(ctx, reply)
					}
					replied <- err // a cheap message is no request, and gives an error
					return consumer.ConsumeSuccess, nil
				}))
		must(t, c.Start())
		t.Cleanup(func() { must(t, c.Shutdown()) })

		priced := func(tag, price string) *primitive.Message {
			m := primitive.NewMessage(topic, []byte(price)).WithTag(tag)
			m.WithProperty("price", price)
			return m
		}
		for range rig.QueuesPerBroker {
			_, err = p.SendSync(t.Context(), priced("便宜", "5"))
			must(t, err)
		}
		// The library asks without waiting for its first heartbeat, by which a broker finds it again.
		rig.Eventually(t, func() error {
			if reply := conn.Call(t, fieldRequest(204, "producerGroup", "GID_asking")); reply.Code != codec.Success {
				return errors.New(reply.Remark)
			}
			return nil
		})
		reply, err := p.Request(t.Context(), time.Minute, priced("贵", "500"))
		must(t, err)
		must(t, <-replied)
		if string(reply.Body) != "re: 500" {
			t.Errorf("%s: the reply is %q", topic, reply.Body)
		}
	}
}
