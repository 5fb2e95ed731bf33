package conformance

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// routeRequest can ask a name server that creates topics on a look-up not to.
func routeRequest(topic string, mayCreate bool) *codec.Command {
	req := codec.NewRequest(codec.GetRoute, pair("topic", topic))
	if !mayCreate {
		req.Fields.Set(compat.FieldNoCreate, "true")
	}
	return req
}

func (t *trial) lookUp(topic string, mayCreate bool) *codec.Command {
	return t.askAs(t.client, "a route look-up", t.nameServer, routeRequest(topic, mayCreate))
}

// route returns nil for a topic that does not exist.
func (t *trial) route(topic string, mayCreate bool) *codec.Route {
	reply := t.lookUp(topic, mayCreate)
	if reply.Code == codec.TopicNotExist {
		return nil
	}
	return t.parseRoute(reply)
}

func (t *trial) parseRoute(reply *codec.Command) *codec.Route {
	if reply.Code != codec.Success {
		t.failOn("a route look-up", reply)
	}
	route, err := codec.ParseRoute(reply.Body)
	t.must("a route look-up", err)
	return route
}

// awaitRoute waits until a topic that those brokers have just created is routed to them.
func (t *trial) awaitRoute(topic string, brokers ...*broker) {
	limit := max(registration, t.cfg.Patience)
	if !t.within(limit, func() bool {
		route := t.route(topic, false)
		return route != nil &&
			!slices.ContainsFunc(brokers, func(b *broker) bool { _, has := route.QueuesOn(b.name); return !has })
	}) {
		t.fail("new topic %s took a send, but had no route after %s", topic, limit)
	}
}

// usableQueues counts those that can be both written and read.
func usableQueues(route *codec.Route, b codec.Broker) int32 {
	const both = codec.PermRead | codec.PermWrite
	if q, _ := route.QueuesOn(b.Name); q.Perm&both == both && b.Addrs[codec.MasterID] != "" {
		return max(min(q.Read, q.Write), 0)
	}
	return 0
}

// looseAddrs finds white space or an escape in a route's addresses, which rocketmq-client-go cuts up by hand.
var looseAddrs = regexp.MustCompile(`"brokerAddrs"\s*:\s*\{[^}]*[\s\\]`)

func routesTheTopic(t *trial) {
	reply := t.lookUp(t.topic, true)
	route := t.parseRoute(reply)
	if t.dialect.name == Go && looseAddrs.Match(reply.Body) {
		t.fail("`brokerAddrs` has white space or an escape, with which this client misreads addresses")
	}
	var queues int64
	for _, b := range route.Brokers {
		queues += int64(usableQueues(route, b))
	}
	if queues == 0 {
		t.fail("the route has no master with a queue that can be written and read")
	}
	t.pass("queues: %d; brokers: %d", queues, len(route.Brokers))
}

func addressesAnswer(t *trial) {
	var answered []string
	for _, b := range t.parseRoute(t.lookUp(t.topic, true)).Brokers {
		for _, id := range slices.Sorted(maps.Keys(b.Addrs)) {
			to := &broker{name: b.Name, addr: b.Addrs[id]}
			reply, err := t.call(t.ctx, to, queue{to, t.topic, 0}.request(codec.GetMaxOffset))
			if err != nil {
				t.fail("broker %s, id %d, does not answer at %s: %v", b.Name, id, to.addr, err)
			} else if reply.Code != codec.Success {
				t.fail("broker %s, id %d, at %s answers a question about its queue with %s",
					b.Name, id, to.addr, refusal(reply))
			}
			answered = append(answered, to.addr)
		}
	}
	if len(answered) == 0 {
		t.fail("the route has no address")
	}
	t.pass("answered: %s", strings.Join(answered, ", "))
}

// readsHeaders looks up a route, sends and pulls, all with headers in one encoding.
func readsHeaders(encoding codec.Encoding) func(*trial) {
	return func(t *trial) {
		call := func(what string, to *broker, req *codec.Command) *codec.Command {
			req.Encoding = encoding
			reply := t.okAs(t.client, what, to, req)
			if t.dialect.name == AliONS && reply.Encoding != codec.JSON {
				t.fail("the reply to %s has a binary header, which this client cannot read", what)
			}
			return reply
		}
		t.parseRoute(call("a route look-up", t.nameServer, routeRequest(t.topic, true)))
		m := t.message()
		call("a send", t.queue.broker, m.command(t.dialect))
		t.checkPulled(m, call("a pull", t.queue.broker, t.pullRequest(t.queue, t.expect(m).QueueOffset, everything, 0)))
		t.pass("a look-up, a send and a pull were understood")
	}
}
