//go:build integration

package integration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestWithoutAccountsAGuardedBrokerGetsOnlyPlainSends(t *testing.T) {
	rig.OnTurn(t, 0)
	t.Parallel()
	cluster := rig.GuardedCluster(t, rig.V497)

	for _, lib := range []*rig.Library{rig.ONS180, rig.Java497, rig.Go} {
		inParallel(t, lib.Name, func(t *testing.T) {
			tminus := cluster.Proxy(t)
			e := tminus.Endpoint
			topic := cluster.Endpoint().NewTopic(t, "orders")
			a := startAppOn(t, lib, topic, rig.ConsumerConfig{NameServer: e, Credentials: rig.Writer.Credentials})
			a.expect(t, a.send(t, rig.Sync, newLargeMessage(topic)))

			timed := newTimedMessage(topic, rig.Now().Add(time.Hour))
			_, err := a.producer.Try(rig.Sync, timed)
			checkRefusal(t, "a signed, delayed send", rig.ResponseCode(err), fmt.Sprint(err), "--acl")

			mistaken := lib.Producer(t, rig.ProducerConfig{NameServer: e, Credentials: wrongSecret})
			plain := newMessage(topic)
			if _, err := mistaken.Try(rig.Sync, plain); err == nil || !strings.Contains(err.Error(), "AclException") {
				t.Errorf("a plain send with the wrong secret got %v, want the broker's refusal", err)
			}
			if _, err := mistaken.Try(rig.Sync, timed); err == nil {
				t.Error("a delayed send with the wrong secret was accepted")
			}

			a.flush(t)
			for _, m := range []rig.Message{plain, timed} {
				if len(a.consumer.Of(m.Key)) > 0 {
					t.Errorf("%s was refused, yet delivered", m.Key)
				}
			}
			expectHeld(t, tminus, 0)
		})
	}
}

// tminus's file lets both accounts publish. The broker knows one as a reader, and the other not at all.
func heedsTheBrokersRefusal(t *testing.T) {
	promoted := rig.Account{Credentials: rig.Reader.Credentials, Publish: true}
	invented := rig.Account{Credentials: unknownKey, Publish: true}
	for _, v := range []rig.Version{rig.V497, rig.V550} {
		inParallel(t, string(v), func(t *testing.T) {
			tminus := target(v).startGuarded(t, newACLFile(t, rig.Administrator, rig.Writer, promoted, invented))
			topic := tminus.Endpoint.NewTopic(t, "orders").Name
			conn := dialBroker(t, tminus.Endpoint, topic)
			mustAccept(t, conn.As(rig.Writer.Credentials), sendInAnHour(topic, "allowed"))
			for _, account := range []rig.Account{promoted, invented} {
				reply := conn.As(account.Credentials).Call(t, sendInAnHour(topic, "refused").Command())
				if reply.Code == codec.Success {
					t.Errorf("a delayed send by %s was accepted", account.AccessKey)
				}
			}
			expectHeld(t, tminus, 1)
		})
	}
}

func createsTopicsOnlyForWriters(t *testing.T) {
	for _, to := range targets {
		inParallel(t, string(to), func(t *testing.T) {
			e := aclSetup.start(t, to).Endpoint
			sendsToANewTopic(t, e, rig.AliONS.As(rig.Writer.Credentials))

			m := newMessage(unknownTopic())
			_, err := rig.AliONS.As(rig.Reader.Credentials).Producer(t, rig.ProducerConfig{NameServer: e}).Try(rig.Sync,
				m)
			if err == nil {
				t.Error("a reader's send was accepted")
			}
			reply := rig.Dial(t, string(e)).Call(t, codec.NewRequest(codec.GetRoute, rig.Pair("topic", m.Topic)))
			if reply.Code != codec.TopicNotExist {
				t.Errorf("after a reader's send, an unsigned look-up of its topic got code %d, want 17", reply.Code)
			}
		})
	}
}
