package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// routeAge is how old a route may be when a release goes by it.
	routeAge = 3 * time.Second
	// moveRouteAge is the same for a route that takes messages off their queue. The topic may have just grown.
	moveRouteAge = 250 * time.Millisecond
)

// destination is where the messages of a lane are sent.
type destination struct {
	broker string
	queue  int32 // a pinned message keeps to its own
	detour bool
	// notForPinned is why a pinned message cannot be sent, or nil.
	notForPinned error
}

// Deliver implements [delay.Sink].
func (r *releaser) Deliver(ctx context.Context, b delay.Batch) []delay.Result {
	if b.Elsewhere {
		return r.deliverElsewhere(ctx, b.Lane, b.Messages)
	}
	to := r.home(ctx, b.Lane)
	results := r.deliverTo(ctx, to, b.Messages)
	moved := to.broker != b.Lane.Broker
	if saysNoSuchTopic(results[0]) {
		results = r.followTopic(ctx, b, results)
		moved = true
	}
	for i := range results {
		results[i].Moved = moved
	}
	return results
}

// home returns where a lane's messages go while its broker is up. That is the lane's own queue,
// unless the topic has changed since they were accepted.
func (r *releaser) home(ctx context.Context, lane delay.Lane) destination {
	own := destination{broker: lane.Broker, queue: lane.Queue}
	if homeByRoute(lane, r.cluster.RecentLayout(ctx, lane.Topic, routeAge)) == own {
		return own
	}
	return homeByRoute(lane, r.cluster.RecentLayout(ctx, lane.Topic, moveRouteAge))
}

func homeByRoute(lane delay.Lane, route *upstream.Layout) destination {
	to := destination{broker: lane.Broker, queue: lane.Queue}
	if route == nil {
		return to
	}
	if route.IsStatic() {
		to.broker = cmp.Or(route.Home(lane.Queue), lane.Broker)
		return to
	}
	if queue, ok := route.QueueFor(lane.Broker, lane.Queue); ok {
		to.queue = queue
	}
	// The broker would store the message, and no consumer would get it.
	if q, _ := route.QueuesOn(lane.Broker); q.Read > 0 && lane.Queue >= q.Read && lane.Queue < q.Write {
		to.notForPinned = fmt.Errorf("its sharding key ties it to queue %d, and consumers read only %d queues of "+
			"topic %s on %s; raise the topic's readQueueNums, and retry it",
			lane.Queue, q.Read, lane.Topic, lane.Broker)
	}
	return to
}

// followTopic deals with a batch that its broker has refused, because it no longer has the topic.
func (r *releaser) followTopic(ctx context.Context, b delay.Batch, refused []delay.Result) []delay.Result {
	if len(r.detours(ctx, b.Lane)) == 0 {
		return refused
	}
	free := slices.IndexFunc(b.Messages, func(m delay.Message) bool { return m.Pinned })
	if free == 0 {
		refused[0].Status = delay.Rejected // it would hold up the messages that can go to another broker
		return refused
	}
	if free < 0 {
		free = len(b.Messages)
	}
	results := r.deliverElsewhere(ctx, b.Lane, b.Messages[:free])
	for i := range results {
		if !isStored(results[i]) {
			results[i].Status = delay.Refused // the lane's own broker is up, and only its word parks a message at once
		}
	}
	return keepMaybeSent(refused, results)
}

// deliverElsewhere tries the topic's other brokers, until one takes the first message.
func (r *releaser) deliverElsewhere(ctx context.Context, lane delay.Lane, messages []delay.Message) []delay.Result {
	var results []delay.Result
	for _, to := range r.detours(ctx, lane) {
		results = keepMaybeSent(results, r.deliverTo(ctx, to, messages))
		if isStored(results[0]) {
			break
		}
	}
	if results == nil {
		first := r.prepare(&messages[0], destination{})
		return []delay.Result{first.result(delay.Unavailable, errors.New("the topic has no other broker"))}
	}
	return results
}

// detours returns a queue on each other broker of a lane's topic, in the order to try them.
// It leaves out brokers that are in trouble, unless all are.
func (r *releaser) detours(ctx context.Context, lane delay.Lane) []destination {
	route, err := r.cluster.Layout(ctx, lane.Topic, routeAge)
	if err != nil {
		return nil
	}
	var all []destination

	for _, q := range route.Queues {
		queue, ok := route.QueueFor(q.Broker, lane.Queue)
		if ok && q.Broker != lane.Broker && q.Write > 0 && q.Perm&codec.PermWrite != 0 {
			all = append(all, destination{broker: q.Broker, queue: queue, detour: true})

		}
	}

	inTrouble := func(to destination) bool { return r.cluster.Trouble(to.broker) != nil }
	well := slices.DeleteFunc(slices.Clone(all), inTrouble)
	if len(well) > 0 {
		all = well
	}

	// A lane keeps to one queue, and the lanes of a broker spread over the others.
	first := int(lane.Slot()) % max(len(all), 1)
	return slices.Concat(all[first:], all[:first])
}

// Brokers give these two refusals under several codes, and always in the same words.

func saysNoSuchQueue(r delay.Result) bool {
	return r.Status == delay.Refused && wire.SaysNoSuchQueue(r.Remark)
}

func saysNoSuchTopic(r delay.Result) bool {
	return r.Status == delay.Refused && strings.Contains(r.Remark, "] not exist")
}
