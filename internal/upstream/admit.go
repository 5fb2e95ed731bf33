package upstream

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// unknownQueues bounds the queue ids taken on trust while a broker cannot be asked.
	unknownQueues = 1024
	// brokerWait is how long a send waits for a broker's answer that it can do without.
	brokerWait = 1500 * time.Millisecond
)

type verdictKey struct {
	accessKey, broker, topic string
	typeProperty             string // see [policy.TypeProperty]; only behind Apache's proxy
}

// verdict is what a broker would say to a send to a topic.
type verdict struct {
	refusal     error
	read, write int32 // the numbers of queues

	static  bool
	logical []int32 // the queues of a static topic that are on this broker

	compacted  bool
	onlyDelays bool // Apache's proxy takes only what it counts as a delay message
}

// check returns the refusal that a send would get, or nil.
func (v verdict) check(broker string, send *codec.Send) error {
	queues := max(v.read, v.write)
	switch {
	case v.refusal != nil:
		return v.refusal
	case v.static && (len(v.logical) == 0 || send.Queue >= 0 && !slices.Contains(v.logical, send.Queue)):
		return policy.Refuse(wire.NotLeaderForQueue, policy.ReasonQueue,
			"queue %d of static topic %s is not on %s; refresh the route", send.Queue, send.Topic, broker)
	case !v.static && send.Queue >= queues:
		// Code 1, as on Apache 4: a client with a stale route then tries another queue.
		return policy.Refuse(codec.SystemError, policy.ReasonQueue,
			"request queueId[%d] is illegal: topic %s has %d queues on %s; refresh the route",
			send.Queue, send.Topic, queues, broker)
	case v.compacted && strings.TrimSpace(send.Properties.Get(codec.PropertyKeys)) == "":
		return policy.Illegal(policy.ReasonTopic,
			"Required message key is missing: topic %s is compacted; give the message a key", send.Topic)
	}
	return nil
}

// anyQueue picks a queue as the broker would.
func (v verdict) anyQueue() int32 {
	if v.static {
		return v.logical[rand.IntN(len(v.logical))]
	}
	return rand.Int32N(max(v.write, 1))
}

// Target is a broker, and who is sending to it.
type Target struct {
	Broker   string
	Settings compat.Settings
	Signer   compat.Credentials // needed if the broker has ACL
}

// mayHaveACL includes a broker that would not tell its settings.
func (to Target) mayHaveACL() bool { return to.Settings.ACL || to.Settings.Levels == nil }

func (to Target) key(send *codec.Send) verdictKey {
	key := verdictKey{broker: to.Broker, topic: send.Topic}
	if to.mayHaveACL() { // otherwise the answer is the same for everybody
		key.accessKey = to.Signer.AccessKey
	}
	if to.Settings.Proxy {
		key.typeProperty = policy.TypeProperty(send.Properties)
	}
	return key
}

// Admit finds out whether the broker would take a send to this topic and queue,
// and creates the topic if the send would have. It returns the queue, which it
// picks if the producer left that to the broker. The error is a [*policy.Refusal].
func (c *Cluster) Admit(ctx context.Context, to Target, send *codec.Send) (int32, error) {
	v, err := c.verdict(ctx, to, send, freshFor)
	if err == nil && v.check(to.Broker, send) != nil {
		v, err = c.verdict(ctx, to, send, recheckAfter) // the topic may have just been made, or grown
	}
	if err != nil {
		v, err = c.verdictWhileDown(ctx, to, send)
	}
	if err != nil {
		return 0, err
	}
	if err := v.check(to.Broker, send); err != nil {
		return 0, err
	}
	if send.Queue < 0 {
		return v.anyQueue(), nil
	}
	return send.Queue, nil
}

// Admitted returns the broker's settings if [Cluster.Admit] would take the send to the queue
// that it names, by answers that are still fresh. It does not wait.
func (c *Cluster) Admitted(broker, accessKey string, send *codec.Send) (compat.Settings, bool) {
	read, fresh := c.settings.peek(broker)
	if !fresh || !c.isFromMaster(broker, read) {
		return compat.Settings{}, false
	}
	to := Target{Broker: broker, Settings: read.Settings, Signer: compat.Credentials{AccessKey: accessKey}}
	v, known := c.verdicts.peek(to.key(send))
	return read.Settings, known && send.Queue >= 0 && v.check(broker, send) == nil
}

// MaySend is [Cluster.Admit] for whoever only needs the right to send. Without ACL, everybody has that.
func (c *Cluster) MaySend(ctx context.Context, broker, topic string, signer compat.Credentials) error {
	settings, err := c.Settings(c.withoutWaitingFor(ctx, broker), broker)
	switch {
	case err != nil:
		return policy.Unavailable(policy.ReasonUpstream,
			"broker %s has never answered; try again when it is up", broker)
	case isOpen(settings):
		return nil
	case settings.ACL && signer.AccessKey == "":
		return policy.Denied("broker %s enforces ACL, so tminus needs the caller's account; put it in --acl", broker)
	}
	send := codec.Send{Group: "tminus", Topic: topic, Template: topic, TemplateQueues: 1}
	_, err = c.Admit(ctx, Target{Broker: broker, Settings: settings, Signer: signer}, &send)
	return err
}

// TakesOnlyDelays reports whether Apache's proxy would refuse a release, because its topic
// has message.type=DELAY. It fails if the proxy has never been able to tell.
func (c *Cluster) TakesOnlyDelays(ctx context.Context, to Target, send *codec.Send) (bool, error) {
	if !to.Settings.Proxy {
		return false, nil
	}
	v, err := c.verdict(ctx, to, send, freshFor)
	if err == nil && v.refusal != nil {
		v, err = c.verdict(ctx, to, send, recheckAfter)
	}
	return v.onlyDelays, err
}

func (c *Cluster) verdict(ctx context.Context, to Target, send *codec.Send, maxAge time.Duration) (verdict, error) {
	key := to.key(send)
	if key.accessKey == "" {
		to.Signer = compat.Credentials{}
	}
	probe := codec.Send{
		Group: send.Group, Topic: send.Topic, Template: send.Template, TemplateQueues: send.TemplateQueues,
	}
	if key.typeProperty != "" {
		probe.Properties.Set(key.typeProperty, "0")
	}
	return c.verdicts.get(ctx, key, maxAge, func(ctx context.Context) (verdict, error) {
		if to.mayHaveACL() {
			return c.probe(ctx, to, probe)
		}
		byRoute, ok := c.verdictOfRoute(ctx, to.Broker, probe.Topic, 0)
		if !ok {
			return c.probe(ctx, to, probe)
		}
		if to.Settings.Version < compat.Version5 || byRoute.static {
			return byRoute, nil
		}

		// A route does not show that a topic is compacted.
		ctx, cancel := context.WithTimeout(ctx, brokerWait)
		defer cancel()
		if v, err := c.probe(ctx, to, probe); err == nil {
			return v, nil
		}
		last, _ := c.verdicts.peek(key)
		byRoute.compacted = last.compacted
		return byRoute, nil
	})
}

// verdictOfRoute reports false unless the route has the topic on the broker.
func (c *Cluster) verdictOfRoute(ctx context.Context, broker, topic string, maxAge time.Duration) (verdict, bool) {
	route, err := c.Layout(ctx, topic, maxAge)
	if err != nil {
		return verdict{}, false
	}
	q, ok := route.QueuesOn(broker)
	return verdict{read: q.Read, write: q.Write, static: route.IsStatic(), logical: route.logicalOn(broker)}, ok
}

// Create makes a topic on every broker that creates topics on a first send, as far as
// they let signer. It reports whether any did.
func (c *Cluster) Create(ctx context.Context, topic string, signer compat.Credentials) bool {
	template, err := c.Layout(ctx, compat.TemplateTopic, freshFor)
	if err != nil || compat.CheckName(topic) != nil {
		return false
	}
	send := codec.Send{Group: "tminus", Topic: topic, Template: compat.TemplateTopic, TemplateQueues: 4}
	if group, ok := strings.CutPrefix(topic, compat.RetryPrefix); ok {
		send.Group = group // ACL 1.0 checks the sender's group for these
		send.TemplateQueues = 1
	}
	var created atomic.Bool
	var all sync.WaitGroup
	for _, q := range template.Queues {
		all.Go(func() {
			if v, err := c.probe(ctx, Target{Broker: q.Broker, Signer: signer}, send); err == nil && v.refusal == nil {
				created.Store(true)
			}
		})
	}
	all.Wait()
	return created.Load()
}

// verdictWhileDown judges the first send to a topic on a broker that is down. The
// producer's route is older than the outage, and the name server's no longer has
// the broker. The message is safe if the broker will create the topic, or if
// another broker has it. Permission is never taken on trust.
func (c *Cluster) verdictWhileDown(ctx context.Context, to Target, send *codec.Send) (verdict, error) {
	if !to.mayHaveACL() {
		route, err := c.Layout(ctx, send.Topic, freshFor)
		if to.Settings.AutoCreate || err == nil && len(route.Queues) > 0 {
			return verdict{read: unknownQueues, write: 1}, nil
		}
	}
	return verdict{}, policy.Unavailable(policy.ReasonUpstream,
		"cannot ask broker %s whether it takes this send to topic %s; try again when it is back", to.Broker, send.Topic)
}
