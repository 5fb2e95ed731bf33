package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

// The least that Apache's proxy allows.
const (
	leastWait      = 5 * time.Second
	leastInvisible = 10 * time.Second
)

// A receiver is a consumer that works in the background. It acknowledges each of a check's messages,
// unless it is told to leave it.
type receiver struct {
	*grpcRun
	// A scenario may change these before it opens the consumer.
	kind         v2pb.ClientType
	group, topic *v2pb.Resource
	filter       *v2pb.FilterExpression
	tag          string // of messages that the filter lets through
	sources      []*v2pb.MessageQueue
	most         int32
	invisible    time.Duration

	conn     *grpcclient.Client
	session  *grpcclient.Session
	cancel   context.CancelFunc
	running  sync.WaitGroup
	loops    atomic.Int32
	stopping atomic.Bool
	empty    atomic.Int32 // receives that have returned nothing

	guard   sync.Mutex
	arrived map[string][]arrival // by key
	kept    map[string]bool      // keys that are not to be acknowledged
	foreign bool                 // it has had a message that no check wrote
	trouble error                // the last failure of a call
}

// An arrival is a message as a consumer got it.
type arrival struct {
	*v2pb.Message
	at time.Time
}

func (a arrival) storeTime() int64 {
	return a.GetSystemProperties().GetStoreTimestamp().AsTime().UnixMilli()
}

// onePerBroker returns a readable queue of each broker. Apache's proxy reads all its queues for that one.
func onePerBroker(queues []*v2pb.MessageQueue) (chosen []*v2pb.MessageQueue) {
	for _, q := range queues {
		name := q.GetBroker().GetName()
		sameBroker := func(other *v2pb.MessageQueue) bool { return other.GetBroker().GetName() == name }
		if grpcclient.IsReadable(q) && !slices.ContainsFunc(chosen, sameBroker) {
			chosen = append(chosen, q)
		}
	}
	return chosen
}

// newConsumer returns a simple consumer of all the run's messages.
func (g *grpcRun) newConsumer(group *v2pb.Resource) *receiver {
	return &receiver{
		grpcRun: g, kind: v2pb.ClientType_SIMPLE_CONSUMER, group: group, topic: g.resource,
		filter: grpcclient.EveryTag(), tag: usualTag, sources: onePerBroker(g.offered), most: 32,
		invisible: min(6*g.replyTimeout(), time.Hour), arrived: map[string][]arrival{}, kept: map[string]bool{},
	}
}

// ownConsumer returns one that gets only the messages that are made for it, and stops with the trial.
func (t grpcTrial) ownConsumer(groupSuffix string) *receiver {
	if t.cfg.Group != "" {
		t.inbox.stop(t.ctx)
	}
	c := t.newConsumer(t.groupFor(groupSuffix))
	c.tag = t.unique()
	c.filter.Expression = c.tag
	t.afterwards(c.stop)
	return c
}

// addressed returns l with the tag that the consumer takes.
func (c *receiver) addressed(l *letter) *letter {
	l.system.Tag = &c.tag
	return l
}

// open makes the consumer's handshake.
func (t grpcTrial) open(c *receiver) {
	var err error
	c.conn, err = t.dial(t.cfg.NameServers[0])
	t.succeed(err)
	t.succeed(t.request(t.ctx, func(ctx context.Context) (err error) {
		c.session, err = c.conn.Open(ctx, grpcclient.ConsumerSettings(c.kind, c.group, c.topic, c.filter), nil)
		return err
	}))
	if t.cfg.Group == "" && c.topic == t.resource {
		t.noteCreated("group " + c.group.GetName())
	}
}

func (c *receiver) isOrdered() bool { return c.session.Settings.GetSubscription().GetFifo() }

// start has the consumer receive until it is stopped.
func (t grpcTrial) start(c *receiver) {
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.WithoutCancel(t.ctx))
	for _, q := range c.sources {
		c.loops.Add(1)
		c.running.Go(func() {
			defer c.loops.Add(-1)
			for !c.stopping.Load() {
				if !c.receive(ctx, q) {
					sleep(ctx, pollInterval)
				}
			}
		})
	}
}

// join opens and starts a consumer, and waits until it gets what is sent.
func (t grpcTrial) join(c *receiver) {
	t.open(c)
	t.start(c)
	t.succeed(t.catchUp(c))
}

// receive reports whether it has got any messages.
func (c *receiver) receive(ctx context.Context, q *v2pb.MessageQueue) bool {
	req := &v2pb.ReceiveMessageRequest{
		Group: c.group, MessageQueue: q, FilterExpression: c.filter, BatchSize: c.most,
		LongPollingTimeout: durationpb.New(leastWait), AutoRenew: c.kind == v2pb.ClientType_PUSH_CONSUMER,
	}
	if !req.GetAutoRenew() {
		req.InvisibleDuration = durationpb.New(c.invisible)
	}
	waiting, cancel := context.WithTimeout(ctx, leastWait+c.replyTimeout())
	messages, err := c.conn.Take(waiting, req)
	cancel()
	c.noteTrouble(err)
	if err == nil && len(messages) == 0 {
		c.empty.Add(1)
	}
	var acknowledging sync.WaitGroup
	for _, m := range messages {
		if c.note(arrival{m, time.Now()}) {
			acknowledging.Go(func() { c.noteTrouble(c.ack(ctx, m)) })
		}
	}
	acknowledging.Wait()
	return len(messages) > 0
}

func (c *receiver) ack(ctx context.Context, m *v2pb.Message) error {
	return c.request(ctx, func(ctx context.Context) error { return c.conn.Ack(ctx, c.group, m) })
}

// note reports whether the message is to be acknowledged now.
func (c *receiver) note(a arrival) bool {
	c.guard.Lock()
	defer c.guard.Unlock()
	key := keyIn(a.Message)
	if !strings.HasPrefix(key, namePrefix) {
		c.foreign = true
		c.stopping.Store(true)
		return false
	}
	// A few copies show a repeat as well as any number.
	if strings.HasPrefix(key, c.id) && len(c.arrived[key]) < 8 {
		c.arrived[key] = append(c.arrived[key], a)
	}
	kept := c.kept[key]
	delete(c.kept, key)
	return !kept
}

func (c *receiver) noteTrouble(err error) {
	c.guard.Lock()
	defer c.guard.Unlock()
	if err != nil {
		c.trouble = err
	}
}

func (c *receiver) state() (foreign bool, trouble error) {
	c.guard.Lock()
	defer c.guard.Unlock()
	return c.foreign, c.trouble
}

// keep leaves the first copy of l unacknowledged. It is called before l is sent.
func (c *receiver) keep(l *letter) *letter {
	c.guard.Lock()
	defer c.guard.Unlock()
	c.kept[l.key] = true
	return l
}

func (c *receiver) copies(l *letter) []arrival {
	c.guard.Lock()
	defer c.guard.Unlock()
	return slices.Clone(c.arrived[l.key])
}

func (c *receiver) has(l *letter) bool { return len(c.copies(l)) > 0 }

// catchUp sends until the consumer gets something, since a new group may begin at the end of a queue.
// It returns the refusal, if the endpoint refuses the consumer's calls.
func (t grpcTrial) catchUp(c *receiver) (refusal error) {
	var probes []*letter
	var sent time.Time
	if !t.within(t.replyTimeout(), func() bool {
		foreign, trouble := c.state()
		if foreign {
			t.remedy = remedyUnusedTopic
			t.fail("topic %s has a message that no check wrote, which is left unacknowledged: "+
				"its consumers would get the check's messages", c.topic.GetName())
		}
		if r, ok := errors.AsType[*grpcclient.Refusal](trouble); ok && isDeliberate(r) {
			refusal = trouble
		}
		if refusal != nil || slices.ContainsFunc(probes, c.has) {
			return true
		}
		if time.Since(sent) > settle/2 {
			probes = append(probes, t.deliver(c.addressed(t.letter())))
			sent = time.Now()
		}
		return false
	}) {
		t.fail("none of %d messages was received within %s%s", len(probes), t.replyTimeout(), c.excuse())
	}
	return refusal
}

func (c *receiver) excuse() string {
	if _, trouble := c.state(); trouble != nil {
		return "; " + trouble.Error()
	}
	return ""
}

// arrival waits for the first copy of a message that is not held.
func (t grpcTrial) arrival(c *receiver, l *letter) arrival {
	return t.copyWithin(c, l, 1, t.replyTimeout())
}

// copyWithin waits for the nth copy of a message.
func (t grpcTrial) copyWithin(c *receiver, l *letter, n int, limit time.Duration) arrival {
	if !t.within(limit, func() bool { return len(c.copies(l)) >= n }) {
		what := "was accepted, but not delivered"
		if n > 1 {
			what = "was not acknowledged, but did not come again"
		}
		t.fail("a message %s within %s%s", what, limit.Round(time.Second), c.excuse())
	}
	return c.copies(l)[n-1]
}

// stop may be called again, but not at the same time.
//
// Behind Apache's proxy, a receive that is cancelled goes on waiting, and hides the next messages. So in a
// group that will be used again, it sends messages until each receive has been answered.
func (c *receiver) stop(ctx context.Context) {
	c.stopping.Store(true)
	foreign, _ := c.state()
	for c.cfg.Group != "" && c.topic == c.resource && !foreign && c.loops.Load() > 0 {
		if c.submit(ctx, c.addressed(c.letter())) != nil || !sleep(ctx, pollInterval) {
			break
		}
	}
	if c.cancel != nil {
		c.cancel()
	}
	c.running.Wait()
	if c.session != nil {
		c.session.Close(ctx)
	}
	if c.conn != nil {
		c.conn.Close()
	}
}
