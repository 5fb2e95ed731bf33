//go:build integration

package integration_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const (
	survivor = "broker-a"
	victim   = "broker-b"
)

// An outage is a cluster that loses one of its two brokers, behind a tminus that never reroutes.
type outage struct {
	cluster *rig.Cluster
	e       rig.Endpoint
	// toSurvivor and toVictim go through tminus, and were opened before the outage.
	toSurvivor, toVictim *rig.Conn
}

func TestOneOfTwoBrokersKilled(t *testing.T) {
	rig.OnTurn(t, 2)
	cluster := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: survivor}, rig.BrokerConfig{Name: victim})
	e := cluster.Proxy(t, "--reroute-after", "0").Endpoint
	o := outage{
		cluster: cluster, e: e,
		toSurvivor: rig.Dial(t, e.BrokerAddr(t, survivor, codec.MasterID)),
		toVictim:   rig.Dial(t, e.BrokerAddr(t, victim, codec.MasterID)),
	}
	libraries := []*rig.Library{rig.ONS180, rig.Java497, rig.Go}

	// Before: applications that keep running, and groups that stop with a backlog.
	var apps []*app
	for _, lib := range libraries {
		apps = append(apps, startApp(t, e, lib))
	}
	onlyOnVictim, onBoth := e.NewTopic(t, "victim-only", victim), e.NewTopic(t, "both")
	backlogs := leaveBacklogs(t, e, e.NewTopic(t, "backlog-victim-only", victim), e.NewTopic(t, "backlog-both"))
	timed := make(map[*app][]sent)
	sendTimedRounds := func() {
		for _, a := range apps {
			for range a.topic.Queues {
				timed[a] = append(timed[a], a.send(t, rig.Sync, newTimedMessage(a.topic, rig.Now().Add(shortDelay))))
			}
		}
	}
	sendTimedRounds()

	cluster.Brokers[1].Kill()
	rig.Eventually(t, func() error {
		if _, err := cluster.Endpoint().Route(onlyOnVictim.Name); err == nil {
			return errors.New("the name server still knows the dead broker's topic")
		}
		return nil
	})

	// During.
	sendTimedRounds()
	var fromNewProducers []sent
	for _, lib := range libraries {
		late := &app{producer: lib.Producer(t, rig.ProducerConfig{NameServer: e})}
		fromNewProducers = append(fromNewProducers,
			late.send(t, rig.Sync, newTimedMessage(onlyOnVictim, rig.Now().Add(shortDelay))))
	}
	waiting := o.survivorStaysOnTime(t, onBoth)
	for _, b := range backlogs {
		b.consumer = b.lib.Consumer(t, b.cfg)
	}
	o.inventsNoAnswers(t, onBoth)

	// After. Clients may take most of a minute to catch up, and the machine need not be quiet for that.
	cluster.Brokers[1].Start(t)
	t.Parallel()

	for _, a := range apps {
		a.expectAll(t, timed[a])
	}
	for _, b := range backlogs {
		for _, key := range b.keys {
			b.consumer.Await(t, key)
		}
	}
	reader := &app{consumer: rig.Go.Consumer(t, rig.ConsumerConfig{NameServer: e, Topic: onlyOnVictim.Name})}
	reader.expectAll(t, fromNewProducers)
	rig.Eventually(t, func() error {
		stored := storedByKey(t, cluster.Endpoint(), onBoth)
		for _, key := range waiting {
			if stored[key].Broker != victim {
				return fmt.Errorf("%s is on %q, want %s", key, stored[key].Broker, victim)
			}
		}
		return nil
	})
}

// survivorStaysOnTime sends both brokers messages with the same due times, the
// dead one's first. It returns the keys of those that must wait for its return.
func (o outage) survivorStaysOnTime(t *testing.T, topic rig.Topic) (waiting []string) {
	t.Helper()
	var stored int
	expectPunctual(t, onTime, func() (lateness []time.Duration) {
		dues := make(map[string]rig.Millis)
		for i := range 2 * rig.QueuesPerBroker {
			due := rig.Now().Add(shortDelay + time.Duration(i)*130*time.Millisecond)
			stuck, free := rig.Unique("stuck"), rig.Unique("free")
			mustAccept(t, o.toVictim,
				rig.NewSend(topic.Name, i%rig.QueuesPerBroker, stuck, rig.Pair(startDeliverTime, due.String())))
			mustAccept(t, o.toSurvivor,
				rig.NewSend(topic.Name, i%rig.QueuesPerBroker, free, rig.Pair(startDeliverTime, due.String())))
			waiting, dues[free] = append(waiting, stuck), due
		}
		stored += len(dues)
		for _, record := range o.cluster.Endpoint().AwaitStored(t, topic.Name, stored) {
			if due, ok := dues[record.Key()]; ok {
				lateness = append(lateness, rig.Millis(record.StoreTime).Sub(due))
			}
		}
		if len(lateness) != len(dues) || slices.Min(lateness) < 0 {
			t.Fatalf("want %d messages on %s and none early, got lateness %v", len(dues), survivor, lateness)
		}
		return lateness
	})
	return waiting
}

// inventsNoAnswers checks what tminus says for a dead broker. Clients read any
// error as "no saved offset", "no members" or "retry stored".
func (o outage) inventsNoAnswers(t *testing.T, topic rig.Topic) {
	t.Helper()
	for _, req := range []*codec.Command{
		rig.QueueRequest(codec.QueryConsumerOffset, "GID_raw", topic.Name, 0),
		codec.NewRequest(codec.GetConsumerList, rig.Pair("consumerGroup", "GID_raw")),
		codec.NewRequest(codec.SendMessageBack, rig.Pair("group", "GID_raw"), rig.Pair("offset", "0"),
			rig.Pair("delayLevel", "0")),
	} {
		if reply, err := o.toVictim.Try(req, 1500*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("code %d got %+v and error %v, want silence", req.Code, reply, err)
		}
	}

	heartbeat := codec.NewRequest(codec.Heartbeat)
	heartbeat.Body = []byte(`{"clientID":"raw","producerDataSet":[{"groupName":"GID_raw"}],"consumerDataSet":[]}`)
	for req, want := range map[*codec.Command]codec.Code{
		rig.NewSend(topic.Name, 0, "plain").Command(): codec.ServiceNotAvailable,
		rig.PullRequest(topic.Name, 0, 0):             codec.ServiceNotAvailable,
		heartbeat:                                     codec.Success,
	} {
		if reply := o.toVictim.Call(t, req); reply.Code != want {
			t.Errorf("code %d got %d (%s), want %d", req.Code, reply.Code, reply.Remark, want)
		}
	}
}

// A backlog is the messages that a stopped group has yet to read.
type backlog struct {
	lib      *rig.Library
	cfg      rig.ConsumerConfig
	keys     []string
	consumer *rig.Consumer
}

// leaveBacklogs gives each topic groups that have read it, stopped and fallen behind.
func leaveBacklogs(t *testing.T, e rig.Endpoint, topics ...rig.Topic) (all []*backlog) {
	t.Helper()
	producer := rig.Go.Producer(t, rig.ProducerConfig{NameServer: e})
	for _, topic := range topics {
		for _, lib := range []*rig.Library{rig.ONS180, rig.Java451, rig.Java497, rig.Go} {
			cfg := rig.ConsumerConfig{NameServer: e, Group: rig.Unique("GID_behind"), Topic: topic.Name}
			all = append(all, &backlog{lib: lib, cfg: cfg, consumer: lib.Consumer(t, cfg)})
		}
	}
	sendRounds := func() map[string][]string {
		keys := make(map[string][]string)
		for _, topic := range topics {
			keys[topic.Name] = sendRound(t, producer, topic)
		}
		return keys
	}

	read := sendRounds()
	for _, b := range all {
		for _, key := range read[b.cfg.Topic] {
			b.consumer.Await(t, key)
		}
		b.consumer.Close(t)
	}
	unread := sendRounds()
	for _, b := range all {
		b.keys = unread[b.cfg.Topic]
	}
	return all
}

func TestMessagesForADeadBrokerAreRerouted(t *testing.T) {
	rig.OnTurn(t, 2)
	t.Parallel()
	const after = 3 * time.Second
	cluster := rig.StartCluster(t, rig.V451, 1, rig.BrokerConfig{Name: survivor}, rig.BrokerConfig{Name: victim})
	e := cluster.Proxy(t, "--reroute-after", after.String()).Endpoint
	topic := e.NewTopic(t, "orders")
	conn := rig.Dial(t, e.BrokerAddr(t, victim, codec.MasterID))
	mustAccept(t, conn, rig.NewSend(topic.Name, 0, "plain"))

	cluster.Brokers[1].Kill()
	delay := rig.Pair(timerDelayMS, "500")
	mustAccept(t, conn, rig.NewSend(topic.Name, 0, "keyed", delay, rig.Pair("__SHARDINGKEY", "account-1")))
	mustAccept(t, conn, rig.NewSend(topic.Name, 1, "free", delay))
	rig.Eventually(t, func() error {
		route, err := cluster.Endpoint().Route(topic.Name)
		if err == nil && len(route.Brokers) != 1 {
			return fmt.Errorf("the route has %v, want only %s", route.Brokers, survivor)
		}
		return err
	})
	if got := cluster.Endpoint().AwaitStored(t, topic.Name, 1); len(got) != 1 || got[0].Key() != "free" {
		t.Fatalf("%s has %+v, want only the message without a sharding key", survivor, got)
	}

	cluster.Brokers[1].Start(t)
	cluster.Endpoint().AwaitStored(t, topic.Name, 3)
	if got := storedByKey(t, cluster.Endpoint(), topic)["keyed"]; got.Broker != victim || got.Queue != 0 {
		t.Errorf("the message with a sharding key is in queue %d of %q, want 0 of %s", got.Queue, got.Broker, victim)
	}
}
