package conformance

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// grpcRun is what the scenarios of a run over gRPC share.
type grpcRun struct {
	*run

	// Set before the first scenario starts.
	producer  *grpcclient.Client // the only one, so that it gets every check-back
	producing *grpcclient.Session
	resource  *v2pb.Resource // the topic
	offered   []*v2pb.MessageQueue
	inbox     *receiver
	// clock stands for every broker's, since a message does not say which one has stored it.
	clock clock

	checkBacks sync.Map // of *grpcclient.CheckBack, by the message's key
	created    []string // like "topic x"; under the run's mutex
}

// A grpcTrial is a [trial] over gRPC.
type grpcTrial struct {
	*trial
	*grpcRun
}

func overGRPC(play func(grpcTrial)) func(*trial) {
	return func(t *trial) { play(grpcTrial{trial: t, grpcRun: t.grpc}) }
}

func (g *grpcRun) dial(addr string) (*grpcclient.Client, error) {
	return grpcclient.Dial(grpcclient.Config{Addr: addr, Credentials: g.cfg.Credentials, TLS: g.cfg.TLS})
}

func (g *grpcRun) noteCreated(what string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.created = append(g.created, what)
}

// request makes a call, and makes it again for as long as the answer is "too many requests".
func (g *grpcRun) request(ctx context.Context, call func(context.Context) error) error {
	for deadline := time.Now().Add(g.cfg.Patience); ; {
		limited, cancel := context.WithTimeout(ctx, g.replyTimeout())
		err := call(limited)
		cancel()
		busy := grpcclient.IsRefusal(err, v2pb.Code_TOO_MANY_REQUESTS)
		if !busy || time.Now().After(deadline) || !sleep(ctx, 2*pollInterval) {
			return err
		}
	}
}

func (g *grpcRun) queuesOf(
	ctx context.Context, c *grpcclient.Client, topic *v2pb.Resource,
) (queues []*v2pb.MessageQueue, err error) {
	err = g.request(ctx, func(ctx context.Context) (err error) {
		queues, err = c.Route(ctx, topic)
		return err
	})
	return queues, err
}

// succeed ends the trial if a call has failed.
func (t grpcTrial) succeed(err error) {
	if err == nil {
		return
	}
	switch {
	case grpcclient.IsRefusal(err, v2pb.Code_UNAUTHORIZED), grpcclient.IsRefusal(err, v2pb.Code_FORBIDDEN):
		t.remedy = "give --access-key and --secret-key of an account that may publish to the topic, and consume " +
			"it in the group"
	case grpcclient.IsRefusal(err, v2pb.Code_TOO_MANY_REQUESTS):
		t.remedy = "look at the broker's load and disk, and run again"
	}
	t.fail("%v", err)
}

// notAllowed is how Apache words what it has no status for: a recall that is off, or too late.
var notAllowed = regexp.MustCompile(`(?i)not (support|enabled)|forbidden|timestamp invalid`)

// isDeliberate reports whether the endpoint would refuse the same call again, and means to.
func isDeliberate(r *grpcclient.Refusal) bool {
	const notImplemented = 50100
	callersFault := r.Code/10_000 == 4 && r.Code != v2pb.Code_TOO_MANY_REQUESTS
	return callersFault || r.Code == notImplemented || r.Code == v2pb.Code_UNSUPPORTED || notAllowed.MatchString(r.Text)
}

// needRefusal fails unless err is a refusal that the endpoint means, and not a fault.
func (t grpcTrial) needRefusal(err error) {
	r, isAnswer := errors.AsType[*grpcclient.Refusal](err)
	if !isAnswer || r.Code == v2pb.Code_TOO_MANY_REQUESTS || r.Code == v2pb.Code_UNAUTHORIZED {
		t.succeed(err)
	}
	if isDeliberate(r) {
		return
	}
	t.remedy = "see the endpoint's log; a refusal has a status from 40000 to 49999, 50100 or 50500"
	t.fail("%v, which is a fault and not a refusal", err)
}

// succeedIfOffered ends the trial as unsupported if the endpoint has refused an optional feature.
func (t grpcTrial) succeedIfOffered(err error) {
	if err != nil {
		t.needRefusal(err)
		t.unsupported("%v", err)
	}
}

// setUp starts the producer and the consumer that the scenarios share, and reads the brokers' clock.
func (t grpcTrial) setUp() {
	t.findTopic()
	t.remedy = "see the endpoint's log; no client starts until its settings are answered"
	t.succeed(t.request(t.ctx, func(ctx context.Context) (err error) {
		t.producing, err = t.producer.Open(ctx, grpcclient.ProducerSettings(t.resource), func(c *grpcclient.CheckBack) {
			if key := keyIn(c.GetMessage()); strings.HasPrefix(key, t.id) {
				t.checkBacks.Store(key, c)
			}
		})
		return err
	}))

	t.remedy = remedyGroup
	t.inbox = t.newConsumer(t.groupFor(""))
	t.open(t.inbox)
	t.start(t.inbox)
	if t.cfg.Topic != "" {
		t.sleep(settle) // for others' messages to show, before anything is sent
	}
	t.remedy = "no scenario can be judged until plain messages can be sent and received; see the endpoint's log"
	t.succeed(t.catchUp(t.inbox))
	t.readClock()
	t.pass("ready")
}

func (t grpcTrial) findTopic() {
	t.remedy = "check the address, that it serves gRPC, and whether it needs --tls"
	var err error
	t.producer, err = t.dial(t.cfg.NameServers[0])
	t.succeed(err)
	t.resource = &v2pb.Resource{Name: t.cfg.qualified(t.cfg.Topic)}
	if t.cfg.Topic == "" {
		t.resource.Name = t.ownTopic(t.cfg.qualified(t.id))
	}
	t.offered, err = t.queuesOf(t.ctx, t.producer, t.resource)
	if grpcclient.IsRefusal(err, v2pb.Code_TOPIC_NOT_FOUND) {
		t.remedy = remedyTopic
		t.fail("topic %s does not exist, and the endpoint does not create it", t.resource.GetName())
	}
	t.succeed(err)
	if t.cfg.Topic == "" {
		t.noteCreated("topic " + t.resource.GetName())
	}
	if !slices.ContainsFunc(t.offered, grpcclient.IsReadable) {
		t.remedy = remedyTopic
		t.fail("topic %s has no queue that can be read", t.resource.GetName())
	}
}

// groupFor returns the group that was given, or else a new one.
func (g *grpcRun) groupFor(suffix string) *v2pb.Resource {
	if g.cfg.Group != "" {
		return &v2pb.Resource{Name: g.cfg.qualified(g.cfg.Group)}
	}
	return &v2pb.Resource{Name: g.ownGroup(g.cfg.qualified("GID_" + g.unique() + suffix))}
}

func (t grpcTrial) readClock() {
	var probes []*letter
	for range clockReadings {
		probes = append(probes, t.deliver(t.letter()))
	}
	var readings []reading
	for _, l := range probes {
		got := t.arrival(t.inbox, l)
		r := reading{l.began, l.acked, got.storeTime()}
		if l.isHalf() { // it is stored again after its commit has been answered
			r.after = got.at
		}
		readings = append(readings, r)
	}
	t.clock = estimateClock(readings)
	var names []string
	for _, q := range onePerBroker(t.offered) {
		names = append(names, q.GetBroker().GetName())
	}
	t.brokers = []*broker{{name: plain(strings.Join(names, ", ")), clock: t.clock}}
}

// tearDown stops the clients, and removes the run's own topics and groups. Every scenario has ended.
func (g *grpcRun) tearDown(ctx context.Context) {
	if g.inbox != nil {
		stopping, cancel := context.WithTimeout(ctx, g.limits.cleanUp)
		g.inbox.stop(stopping)
		cancel()
	}
	if g.producing != nil {
		g.producing.Close(ctx)
	}
	if g.producer != nil {
		g.producer.Close()
	}
	if len(g.created) == 0 {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, g.limits.tearDown)
	defer cancel()
	c := g.newClient(java)
	defer c.close()
	if brokers := g.brokersOverRemoting(ctx, c); len(brokers) > 0 {
		g.nameServer = &broker{addr: g.cfg.NameServers[0]}
		c.removeOwn(ctx, brokers, true)
		return
	}
	for _, what := range g.created {
		g.leave("%s: gRPC has no call that removes it", what)
	}
}

// brokersOverRemoting returns the topic's masters, if the address speaks remoting too, as that of tminus does.
func (g *grpcRun) brokersOverRemoting(ctx context.Context, c *client) (masters []*broker) {
	reply, err := c.call(ctx, &broker{addr: g.cfg.NameServers[0]}, routeRequest(g.resource.GetName(), false))
	if err != nil || reply.Code != codec.Success {
		return nil
	}
	return mastersIn(reply)
}
