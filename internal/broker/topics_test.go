package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

func routeRequest(topic string) *codec.Command { return req(codec.GetRoute, "topic", topic) }

func (c *client) queues(topic string) codec.Queues {
	c.t.Helper()
	route, err := codec.ParseRoute(c.ok(routeRequest(topic)).Body)
	must(c.t, err)
	same(c.t, "address", route.Brokers[0].Addrs[codec.MasterID], Addr)
	return route.Queues[0]
}

func TestTopicsAreCreatedOnFirstUse(t *testing.T) {
	f := newFixture(t)
	same(t, "by route", f.queues("looked-up"), codec.Queues{Broker: Name, Perm: 6, Read: 4, Write: 4})
	for asked, want := range map[int32]int32{0: 4, 2: 2, 100: 8} {
		s := newSend(fmt.Sprint("sent-", asked), "")
		s.TemplateQueues = asked
		f.ok(s.Command())
		same(t, "by send", f.queues(s.Topic), codec.Queues{Broker: Name, Perm: 6, Read: want, Write: want})
	}
	for _, name := range []string{"a.b", "SCHEDULE_TOPIC_XXXX"} {
		f.want(routeRequest(name), codec.TopicNotExist, name)
	}
}

func TestALookUpCanBeToldToCreateNothing(t *testing.T) {
	f := newFixture(t)
	lookUp := func(topic string) *codec.Command {
		return req(codec.GetRoute, "topic", topic, compat.FieldNoCreate, "true")
	}
	for _, topic := range []string{"orders", "orders", retries} {
		f.want(lookUp(topic), codec.TopicNotExist, "")
	}
	f.createTopic("orders", 1)
	f.ok(lookUp("orders"))
}

func TestWithoutAutoCreationOnlyRetryTopicsResolve(t *testing.T) {
	f := newFixture(t)
	f.send("old", "kept")
	f.losePower(func(o *Options) { o.AutoCreate = false })

	f.want(routeRequest("orders"), codec.TopicNotExist, "mqadmin updateTopic")
	f.want(routeRequest(compat.TemplateTopic), codec.TopicNotExist, "")
	f.want(newSend("orders", "").Command(), codec.TopicNotExist, "")
	f.createTopic("orders", 2)
	f.send("orders", "")

	same(t, "retry queues", f.queues("%RETRY%billing").Read, 1)
	if names := string(f.ok(req(206)).Body); strings.Contains(names, "billing") {
		t.Errorf("a look-up created a retry topic: %s", names)
	}
	f.want(pullRequest("%RETRY%billing", "0"), codec.PullNotFound, "")
}

func TestTopicsAreCapped(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.MaxTopics = 2 })
	f.send("one", "")
	f.queues("two")
	f.losePower()
	for _, cmd := range []*codec.Command{
		routeRequest("three"), newSend("three", "").Command(), topicRequest("three", 1, 6),
	} {
		f.want(cmd, codec.TopicNotExist, "the limit is 2; delete some, or raise --max-topics")
	}
	f.createTopic("two", 8)
	f.ok(consumerHeartbeat("a"))
	f.ok(req(codec.DeleteTopic, "topic", "one"))
	f.ok(req(codec.DeleteTopicRoute, "topic", "one"))
	f.send("three", "")
	f.want(routeRequest("four"), codec.TopicNotExist, "")
}

func TestOldClientsGetBareBrokerIDs(t *testing.T) {
	f := newFixture(t)
	for version, want := range map[int32]string{282: `{0:"`, 407: `{"0":"`} {
		cmd := routeRequest("orders")
		cmd.Version = version
		if body := string(f.ok(cmd).Body); !strings.Contains(body, want) {
			t.Errorf("version %d got %s, want %s in it", version, body, want)
		}
	}
}

func TestADeletedTopicStartsAfresh(t *testing.T) {
	f := newFixture(t)
	f.send("orders", "old", "KEYS", "k")
	f.send("orders", "delayed", "DELAY", "1")
	half := f.ok(newSend("orders", "undecided", "TRAN_MSG", "true").Command())
	f.ok(queueRequest(codec.UpdateConsumerOffset, "orders", "commitOffset", "1"))
	parked := f.start(pullRequest("orders", "1", "sysFlag", "6"))

	f.ok(req(codec.DeleteTopic, "topic", "orders"))
	f.check(f.reply(parked), codec.TopicNotExist, "")
	f.losePower()

	f.send("orders", "new")
	f.want(f.decision(half, sysCommitted), codec.SystemError, "no transaction is undecided")
	f.advance(time.Minute)
	f.wantBodies("orders", "new")
	f.want(queryRequest("orders", "k"), codec.QueryNotFound, "")
	wantPairs(t, f.ok(queueRequest(codec.QueryConsumerOffset, "orders")).Fields, "offset", "0")
}

func TestOperatorsCannotBreakTheBrokersTopics(t *testing.T) {
	f := newFixture(t)
	f.want(topicRequest(compat.TemplateTopic, 1, 6), codec.SystemError, "belongs to the broker")
	f.want(req(codec.DeleteTopic, "topic", abandonedTopic), codec.SystemError, "belongs to the broker")
	f.want(topicRequest("orders", 1025, 6), codec.SystemError, "0 to 1024")
	f.want(topicRequest("orders", -1, 6), codec.SystemError, "0 to 1024")
}

func TestOrderSettingsStayWithTheirTopic(t *testing.T) {
	f := newFixture(t)
	get := func() *codec.Command { return req(101, "namespace", orderNamespace, "key", "orders") }
	f.createTopic("orders", 4)
	f.want(get(), codec.QueryNotFound, "")
	f.ok(req(100, "namespace", orderNamespace, "key", "orders", "value", "tminus:4"))
	f.want(req(100, "namespace", "other", "key", "orders", "value", "x"), codec.NotSupported, `"other"`)
	f.createTopic("orders", 8)
	f.losePower()
	wantPairs(t, f.ok(get()).Fields, "value", "tminus:4")
}
