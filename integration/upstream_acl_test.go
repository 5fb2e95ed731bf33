//go:build integration

package integration_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestBrokerThatEnforcesACL(t *testing.T) {
	t.Parallel()
	account := rig.Credentials{AccessKey: "exampleUser", SecretKey: "exampleSecret"}
	acl := fmt.Sprintf("accounts:\n- {accessKey: %s, secretKey: %s, defaultTopicPerm: PUB|SUB, defaultGroupPerm: SUB}\n",
		account.AccessKey, account.SecretKey)
	cluster := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-a", ACL: acl})

	for _, lib := range []*rig.Library{rig.ONS180, rig.Java497, rig.Go} {
		inParallel(t, lib.Name, func(t *testing.T) {
			tminus := cluster.Proxy(t)
			e := tminus.Endpoint

			// The account is no administrator, so its first send creates the topic.
			topic := rig.Topic{Name: rig.Unique("orders"), Queues: rig.QueuesPerBroker}
			lib.Producer(t, rig.ProducerConfig{NameServer: e, Credentials: account}).Send(t, rig.Sync, newMessage(topic))
			rig.Eventually(t, func() error {
				_, err := e.Route(topic.Name)
				return err
			})
			a := startAppOn(t, lib, topic, rig.ConsumerConfig{NameServer: e, Credentials: account})
			a.expect(t, a.send(t, rig.Sync, newLargeMessage(topic)))

			timed := newTimedMessage(topic, rig.Now().Add(time.Hour))
			_, err := a.producer.Try(rig.Sync, timed)
			checkRefusal(t, "a signed, delayed send", rig.ResponseCode(err), fmt.Sprint(err), "--acl")

			wrongSecret := lib.Producer(t, rig.ProducerConfig{
				NameServer: e, Credentials: rig.Credentials{AccessKey: account.AccessKey, SecretKey: "mistypedSecret"},
			})
			plain := newMessage(topic)
			if _, err := wrongSecret.Try(rig.Sync, plain); err == nil || !strings.Contains(err.Error(), "AclException") {
				t.Errorf("a plain send with the wrong secret got %v, want the broker's refusal", err)
			}
			if _, err := wrongSecret.Try(rig.Sync, timed); err == nil {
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
