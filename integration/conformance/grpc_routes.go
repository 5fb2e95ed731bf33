package conformance

import (
	"net"
	"slices"
	"strconv"

	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// freshRoute asks again, so that the answer is the scenario's own.
func (t grpcTrial) freshRoute() []*v2pb.MessageQueue {
	queues, err := t.queuesOf(t.ctx, t.producer, t.resource)
	t.succeed(err)
	return queues
}

func (t grpcTrial) routesTheTopic() {
	queues := t.freshRoute()
	writable := func(q *v2pb.MessageQueue) bool {
		allowed := q.GetPermission()
		return q.GetBroker().GetId() == 0 && (allowed == v2pb.Permission_WRITE || allowed == v2pb.Permission_READ_WRITE)
	}
	if !slices.ContainsFunc(queues, writable) || !slices.ContainsFunc(queues, grpcclient.IsReadable) {
		t.remedy = "give the topic the permission 6, with mqadmin updateTopic"
		t.fail("the route lacks a master's queue to write, or one to read")
	}
	for _, q := range queues {
		if slices.Contains(q.GetAcceptMessageTypes(), v2pb.MessageType_MESSAGE_TYPE_UNSPECIFIED) {
			t.fail("the topic's type of message is unspecified, so Java's client does not start")
		}
	}
	t.pass("%d queues, which take %s", len(queues), queues[0].GetAcceptMessageTypes())
}

func (t grpcTrial) addressesAnswer() {
	var addrs []string
	for _, q := range t.freshRoute() {
		named := q.GetBroker().GetEndpoints().GetAddresses()
		if len(named) == 0 {
			t.fail("the route names no address for broker %.80q", q.GetBroker().GetName())
		}
		for _, a := range named {
			addrs = append(addrs, net.JoinHostPort(a.GetHost(), strconv.Itoa(int(a.GetPort()))))
		}
	}
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	for _, addr := range addrs {
		c, err := t.dial(addr)
		if err == nil {
			_, err = t.queuesOf(t.ctx, c, t.resource)
			c.Close()
		}
		if err != nil {
			t.fail("the route names %.80q, which does not answer: %v", addr, err)
		}
	}
	t.pass("all answer: %.200q", addrs)
}

func (t grpcTrial) settlesProducers() {
	told := t.producing.Settings
	size := told.GetPublishing().GetMaxBodySize()
	if size <= 0 {
		t.fail("the largest body is given as %d bytes, so Java's client refuses every message", size)
	}
	if told.GetBackoffPolicy().GetExponentialBackoff() == nil {
		t.fail("there is no exponential backoff policy, which clients need")
	}
	t.pass("bodies of up to %d bytes, and %d attempts", size, told.GetBackoffPolicy().GetMaxAttempts())
}

func (t grpcTrial) settlesConsumers() {
	c := t.newConsumer(t.groupFor(""))
	c.kind = v2pb.ClientType_PUSH_CONSUMER
	t.afterwards(c.stop)
	t.open(c)
	told, backoff := c.session.Settings.GetSubscription(), c.session.Settings.GetBackoffPolicy()
	wait := told.GetLongPollingTimeout().AsDuration()
	if told.GetReceiveBatchSize() <= 0 || wait <= 0 {
		t.fail("it is told to ask for %d messages, and to wait for %s", told.GetReceiveBatchSize(), wait)
	}
	if backoff.GetStrategy() == nil || backoff.GetMaxAttempts() <= 0 {
		t.fail("there is no backoff policy, which clients need")
	}
	t.pass("%d messages at a time, waits of %s, and %d attempts", told.GetReceiveBatchSize(), wait,
		backoff.GetMaxAttempts())
}

func (t grpcTrial) createsATopic() {
	if t.cfg.Topic != "" {
		t.skip("leave --topic out", "it needs a new topic")
	}
	l := t.letter()
	l.Topic = &v2pb.Resource{Name: t.ownTopic(t.cfg.qualified(t.unique()))}
	_, err := t.queuesOf(t.ctx, t.producer, l.GetTopic())
	t.succeedIfOffered(err)
	t.noteCreated("topic " + l.GetTopic().GetName())
	t.deliver(l)
	t.pass("it has a route, and takes a message")
}
