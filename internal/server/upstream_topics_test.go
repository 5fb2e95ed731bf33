package server_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
)

// onSend lets answer reply to a send in the broker's place. A nil reply leaves it to the broker.
func (b *fakeBroker) onSend(answer func(*codec.Command, codec.Send) *codec.Command) {
	for _, code := range []codec.Code{codec.SendMessageV2, codec.SendBatch} {
		b.on(code, func(req *codec.Command) *codec.Command {
			send, _ := codec.ParseSend(req)
			if reply := answer(req, send); reply != nil {
				return reply
			}
			return b.store(req)
		})
	}
}

// placed returns what the broker has stored, as "body@queue".
func (b *fakeBroker) placed() (all []string) {
	for _, send := range b.sends() {
		all = append(all, fmt.Sprintf("%s@%d", send.Body, send.Queue))
	}
	return all
}

// routeTo makes the name server give every topic these queues, and extra members of the route's JSON.
func (f *fixture) routeTo(brokers []*fakeBroker, read, write int32, extra string) {
	var route codec.Route
	for _, b := range brokers {
		route.Brokers = append(route.Brokers,
			codec.Broker{Name: b.name, Cluster: "c", Addrs: map[int64]string{0: b.addr}})
		route.Queues = append(route.Queues, codec.Queues{Broker: b.name, Perm: 6, Read: read, Write: write})
	}
	f.names.answer(codec.GetRoute, strings.TrimSuffix(string(route.Encode()), "}")+extra+"}")
}

// orderFor returns a send at level 2, to a queue.
func orderFor(queue int32, body string, properties ...string) *codec.Command {
	send := order(body, append(properties, "DELAY", "2")...)
	send.Queue = queue
	return send.Command()
}

func (f *fixture) parkedBodies() (bodies []string) {
	for _, h := range f.held() {
		if h.State == delay.Parked {
			bodies = append(bodies, string(h.Envelope.Send.Body))
		}
	}
	return bodies
}

func TestWhatABatchWouldSpoilIsReleasedSingly(t *testing.T) {
	for name, c := range map[string]struct{ settings, property string }{
		"light queues": {"", "INNER_MULTI_DISPATCH"},
		"DLedger":      {"enableDLegerCommitLog=true", "own"},
	} {
		t.Run(name, func(t *testing.T) {
			f := prepare(t)
			f.broker.configure(0, "messageDelayLevel=1s 1m\n"+c.settings)
			client := f.start().dialBroker()
			for _, body := range []string{"1", "2", "3"} {
				client.expect(codec.Success, orderFor(0, body, c.property, "%LMQ%box"))
			}
			f.advance(2 * time.Minute)
			equal(t, "released", f.broker.bodies(), []string{"1", "2", "3"})
			equal(t, "batches", len(f.broker.got(codec.SendBatch)), 0)
		})
	}
}

func TestReleasesFollowATopicThatShrinks(t *testing.T) {
	for name, write := range map[string]int32{"the queue is gone": 4, "nobody reads the queue": 8} {
		t.Run(name, func(t *testing.T) {
			f := prepare(t)
			f.routeTo([]*fakeBroker{f.broker}, 8, 8, "")
			c := f.start().dialBroker()
			c.expect(codec.Success, orderFor(6, "first"))
			c.expect(codec.Success, orderFor(6, "ordered", "__SHARDINGKEY", "k"))
			c.expect(codec.Success, orderFor(6, "last"))

			f.routeTo([]*fakeBroker{f.broker}, 4, write, "")
			f.start().advance(2 * time.Minute)
			equal(t, "released", f.broker.placed(), []string{"first@2", "last@2"})
			equal(t, "its REAL_QID", f.broker.sends()[0].Properties.Get(codec.PropertyRealQueue), "2")
			equal(t, "parked", f.parkedBodies(), []string{"ordered"})
		})
	}
}

func TestReleasesFollowATopicThatLeavesABroker(t *testing.T) {
	f := prepare(t)
	other := newFakeBroker(t, "b")
	f.names.register(f.broker, other)
	c := f.start().dialBroker()
	c.expect(codec.Success, orderFor(1, "first"))
	c.expect(codec.Success, orderFor(1, "ordered", "__SHARDINGKEY", "k"))
	c.expect(codec.Success, orderFor(1, "last"))

	f.broker.onSend(func(req *codec.Command, _ codec.Send) *codec.Command {
		return req.Reply(codec.TopicNotExist, "topic[orders] not exist, apply first please!")
	})
	f.advance(2 * time.Minute)
	equal(t, "released", other.placed(), []string{"first@1", "last@1"})
	equal(t, "parked", f.parkedBodies(), []string{"ordered"})
}

func TestAStaticTopicGoesByItsLogicalQueues(t *testing.T) {
	f := prepare(t)
	other := newFakeBroker(t, "b")
	both := []*fakeBroker{f.broker, other}
	f.names.register(both...)
	const mapping = `,"topicQueueMappingByBroker":{"a":{"epoch":1,"currIdMap":{0:0,3:1}},"b":{"epoch":%d,` +
		`"currIdMap":{%s}}}`
	f.routeTo(both, 2, 2, fmt.Sprintf(mapping, 1, "1:0,2:1"))
	c := f.start().dialBroker()
	c.expect(codec.Success, orderFor(3, "stays"))
	c.expect(codec.Success, orderFor(0, "moves", "__SHARDINGKEY", "k"))
	c.expect(501, orderFor(1, "another broker's"))

	f.routeTo(both, 2, 2, fmt.Sprintf(mapping, 2, "1:0,2:1,0:2"))
	f.start().advance(2 * time.Minute)
	equal(t, "on a", f.broker.placed(), []string{"stays@3"})
	equal(t, "on b", other.placed(), []string{"moves@0"})
}

func TestACompactedTopicRefusesAMessageWithoutAKey(t *testing.T) {
	f := prepare(t)
	f.broker.on(codec.GetBrokerConfig, func(req *codec.Command) *codec.Command {
		reply := withBody(req.Reply(codec.Success, ""), []byte("messageDelayLevel=1s 1m\n"))
		reply.Version = 513
		return reply
	})
	f.broker.onSend(func(req *codec.Command, send codec.Send) *codec.Command {
		return req.Reply(codec.InvalidParameter,
			fmt.Sprintf("request queueId[%d] is illegal, TopicConfig [topicName=orders, "+
				"readQueueNums=4, writeQueueNums=4, perm=RW-, attributes={cleanup.policy=COMPACTION}]", send.Queue))
	})
	c := f.start().dialBroker()
	c.expect(codec.Success, orderFor(0, "keyed", "KEYS", "k"))
	contains(t, c.expect(codec.MessageIllegal, orderFor(0, "keyless")).Remark, "Required message key is missing")
}

// behindApachesProxy makes the upstream answer as the proxy of 5.5.0 does for a topic of one type.
// While lost is set, the proxy cannot reach the broker.
func (f *fixture) behindApachesProxy(topicType string) (lost *atomic.Bool) {
	unsupported := func(req *codec.Command) *codec.Command { return req.Reply(codec.NotSupported, "not supported") }
	f.names.on(codec.GetClusterInfo, unsupported)
	f.broker.on(codec.GetBrokerConfig, unsupported)
	lost = new(atomic.Bool)
	f.broker.on(codec.GetMaxOffset, func(req *codec.Command) *codec.Command {
		if lost.Load() {
			return req.Reply(codec.SystemError, "connect to 10.0.0.1:10911 failed")
		}
		return req.Reply(codec.Success, "")
	})
	f.broker.onSend(func(req *codec.Command, send codec.Send) *codec.Command {
		expected, actual := topicType, "NORMAL"
		if lost.Load() {
			expected = "UNSPECIFIED"
		}
		if send.Properties.Get("DELAY") != "" {
			actual = "DELAY"
		} else if send.Properties.Get("__SHARDINGKEY") != "" {
			actual = "FIFO"
		}
		if expected == actual || expected == "MIXED" {
			return nil
		}
		return req.Reply(codec.MessageIllegal,
			"TopicMessageType validate failed, the expected type is "+expected+", but actual type is "+actual)
	})
	return lost
}

func TestTypedTopicsBehindApachesProxy(t *testing.T) {
	for topicType, want := range map[string][]string{
		"DELAY":       {"1", "2", "ordered"},
		"MIXED":       {"1", "2", "ordered"},
		"NORMAL":      {"1", "2"},
		"FIFO":        {"ordered"},
		"TRANSACTION": nil,
	} {
		t.Run(topicType, func(t *testing.T) {
			f := prepare(t)
			f.behindApachesProxy(topicType)
			c := f.start().dialBroker()
			for _, req := range []*codec.Command{
				orderFor(0, "1"), orderFor(0, "2"), orderFor(0, "ordered", "__SHARDINGKEY", "k"),
			} {
				code := codec.MessageIllegal
				if slices.Contains(want, string(req.Body)) {
					code = codec.Success
				}
				c.expect(code, req)
			}
			f.start().advance(time.Minute)
			equal(t, "released", f.broker.bodies(), want)
			equal(t, "left", len(f.held()), 0)
		})
	}
}

func TestAProxyThatCannotReachItsBrokerParksNothing(t *testing.T) {
	f := prepare(t)
	lost := f.behindApachesProxy("DELAY")
	f.start().dialBroker().expect(codec.Success, orderFor(0, "x"))
	lost.Store(true)
	advanced := make(chan error, 1)
	go func() {
		_, err := f.Advance(t.Context(), time.Hour)
		advanced <- err
	}()
	eventually(t, "it counts as an outage", func() bool {
		return strings.Contains(f.log.String(), "connect to 10.0.0.1:10911 failed")
	})
	lost.Store(false)
	<-advanced
	f.advance(time.Minute)
	equal(t, "released", f.broker.bodies(), []string{"x"})
}

func TestAProxyWithACLNeedsTheSendersAccount(t *testing.T) {
	f := prepare(t)
	f.behindApachesProxy("DELAY")
	f.broker.on(codec.GetRoute, func(req *codec.Command) *codec.Command {
		return req.Reply(codec.NoPermission, "username cannot be null.")
	})
	contains(t, f.start().dialBroker().expect(codec.MessageIllegal, orderFor(0, "x")).Remark, "--acl")
}

func TestADetourPassesOverABrokerInTrouble(t *testing.T) {
	f := prepare(t)
	broken, well := newFakeBroker(t, "b"), newFakeBroker(t, "c")
	f.names.register(f.broker, broken, well)
	f.cfg.RerouteAfter = time.Millisecond
	c := f.start().dialBroker()
	broken.onSend(func(req *codec.Command, _ codec.Send) *codec.Command {
		return req.Reply(codec.SystemError, "in-sync replicas not enough")
	})
	for queue := range int32(4) {
		for level := range 3 {
			send := order("x", "DELAY", fmt.Sprint(level+1))
			send.Queue = queue
			c.expect(codec.Success, send.Command())
		}
	}
	f.broker.stop()
	f.advance(time.Second)
	asked := len(broken.got(codec.SendMessageV2, codec.SendBatch))
	if asked == 0 {
		t.Fatal("no lane has tried the second broker")
	}
	f.advance(2 * time.Hour)
	equal(t, "rerouted", len(well.sends()), 12)
	equal(t, "sends to the broker in trouble", len(broken.got(codec.SendMessageV2, codec.SendBatch)), asked)
}

func TestABrokerThatTheProxyCannotFindIsAnOutage(t *testing.T) {
	f := prepare(t)
	f.behindApachesProxy("MIXED")
	f.start().dialBroker().expect(codec.Success, orderFor(0, "x"))
	var refused atomic.Bool
	f.broker.onSend(func(req *codec.Command, _ codec.Send) *codec.Command {
		if refused.Swap(true) {
			return nil
		}
		return req.Reply(codec.TopicNotExist, "CODE: 17  DESC: No topic route info in name server for the topic: a")
	})
	f.advance(2 * time.Minute)
	equal(t, "released", f.broker.bodies(), []string{"x"})
	contains(t, f.log.String(), "a broker is not taking releases")
}
