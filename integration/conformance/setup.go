package conformance

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

const (
	// queuesPerBroker is what a new topic has, and how many of a given one's are used.
	queuesPerBroker = 4
	clockReadings   = 16
	// registration outlasts the interval at which a broker repeats its topics to a name
	// server, which can miss one of two that are created together.
	registration = 35 * time.Second

	noSuchGroup codec.Code = 26

	remedyAddresses = "routes must name addresses that clients can reach: " +
		"set brokerIP1 on the broker, or --advertise on tminus, and open those ports"
	remedyTopic = "create a topic for the check, and name it with --topic"
	remedyGroup = "create a consumer group for the check, and name it with --group"
)

// setUp finds the queues that the scenarios use, starts watching them, and reads each broker's clock.
func (r *run) setUp(t *trial) {
	r.findNameServer(t)
	r.topic = r.cfg.qualified(r.cfg.Topic)
	if r.cfg.Topic == "" {
		r.topic = r.ownTopic(r.cfg.qualified(r.id))
	}
	r.group = r.cfg.qualified(r.cfg.Group)
	if r.cfg.Group == "" {
		r.group = r.ownGroup(r.cfg.qualified("GID_" + r.id))
	}

	t.remedy = remedyTopic
	route := t.route(r.topic, r.cfg.Topic == "")
	isNew := route == nil
	if isNew && r.cfg.Topic != "" {
		t.remedy = "create it, or leave --topic out"
		t.fail("topic %s does not exist", r.topic)
	} else if isNew {
		route = t.route(compat.TemplateTopic, false)
		if route == nil {
			t.fail("no broker creates topics")
		}
	}
	r.findQueues(t, route)
	if r.cfg.Group != "" {
		r.groupBefore = t.groupParts(t.ctx)
	}
	for _, b := range r.brokers {
		t.refuseIfInUse(b, route)
	}
	for _, b := range r.brokers {
		r.prepare(t, b)
	}
	t.remedy = "check that the brokers register with this name server"
	if isNew {
		t.awaitRoute(r.topic, r.brokers...)
	}
	t.pass("ready")
}

func (r *run) findNameServer(t *trial) {
	var err error
	for _, addr := range r.cfg.NameServers {
		var reply *codec.Command
		to := &broker{addr: addr}
		if reply, err = t.call(t.ctx, to, routeRequest(compat.TemplateTopic, false)); err != nil {
			continue
		} else if reply.Code != codec.NotSupported {
			r.nameServer = to
			return
		}
		err = fmt.Errorf("%s does not serve routes, so it may be a broker", addr)
	}
	t.remedy = remedyUnreachable(err, "check the address, and whether it needs --tls")
	t.fail("cannot reach a name server: %v", err)
}

func remedyUnreachable(err error, otherwise string) string {
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return "give the certificate's authority with --tls-ca, and the name in it, if that is not the address, with " +
			"--tls-server-name"
	}
	return otherwise
}

// findQueues leaves out the brokers that do not answer, for route/addresses to report.
func (r *run) findQueues(t *trial, route *codec.Route) {
	var unreachable error
	for _, found := range route.Brokers {
		b := &broker{name: found.Name, addr: found.Addrs[codec.MasterID]}
		count := usableQueues(route, found)
		if count == 0 {
			continue
		}
		if _, err := t.call(t.ctx, b, queue{b, r.topic, 0}.request(codec.GetMaxOffset)); err != nil {
			unreachable = fmt.Errorf("the route has broker %s at %s, which does not answer: %w", b.name, b.addr, err)
			continue
		}
		r.brokers = append(r.brokers, b)
		for number := range min(count, queuesPerBroker) {
			r.queues = append(r.queues, queue{b, r.topic, number})
		}
	}
	if len(r.queues) == 0 && unreachable != nil {
		t.remedy = remedyUnreachable(unreachable, remedyAddresses)
		t.fail("%v", unreachable)
	} else if len(r.queues) == 0 {
		t.fail("topic %s has no queue that can be both written and read", r.topic)
	}
	slices.SortFunc(r.brokers, func(a, b *broker) int { return cmp.Compare(a.name, b.name) })
}

// prepare's first send also creates the topic on the broker.
func (r *run) prepare(t *trial, b *broker) {
	queues := slices.DeleteFunc(slices.Clone(r.queues), func(q queue) bool { return q.broker != b })
	t.remedy = remedyTopic
	t.queue = queues[0]
	t.sendPlain()

	t.remedy = remedyGroup
	for _, q := range queues {
		end := t.queueEnd(q)
		t.pullInGroup(q, end)
		r.watcher.watch(t.ctx, q, end)
	}

	t.remedy = "no scenario can be judged until plain messages can be sent and pulled; see the broker's log"
	var probes []*message
	for i := range clockReadings {
		t.queue = queues[i%len(queues)]
		probes = append(probes, t.sendPlain())
	}
	var readings []reading
	for _, m := range probes {
		readings = append(readings, reading{m.began, m.acked, t.await(m).StoreTime})
	}
	b.clock = estimateClock(readings)

	b.levels = r.cfg.Levels
	if len(b.levels) == 0 {
		b.levels = delay.DefaultLevels()
		b.levelsAssumed = true
		// A hosted service may refuse this, or not answer.
		if reply, err := t.call(t.ctx, b, codec.NewRequest(codec.GetBrokerConfig)); err == nil {
			if told := compat.ParseSettings(reply).Levels; len(told) > 0 {
				b.levels = told
				b.levelsAssumed = false
			}
		}
	}
}
