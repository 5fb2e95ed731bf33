package pending

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/upstream"
)

// outlookRouteAge is how old a route may be when an operator is told about it.
const outlookRouteAge = time.Second

// Obstacle says what is known to keep a due message from going to its broker now, and what will
// happen instead. It returns "" if nothing is. It waits for a name server until ctx ends.
func (s *Service) Obstacle(ctx context.Context, e delay.Entry) string {
	if s.Schedule.IsPaused(e.Lane.Topic) {
		return "its topic is paused, so it goes when that is resumed"
	}
	route, _ := s.Upstream.Layout(ctx, e.Lane.Topic, outlookRouteAge) // nil if it is not known
	if trouble := s.Upstream.Trouble(e.Lane.Broker); trouble != nil {
		return fmt.Sprintf("broker %s is not available (%v), so %s", e.Lane.Broker, trouble, s.detour(e, route))
	}
	if route == nil {
		return ""
	}
	if _, ok := route.QueuesOn(e.Lane.Broker); !ok {
		return fmt.Sprintf("the name servers do not list topic %s on broker %s, so it may be refused and parked",
			e.Lane.Topic, e.Lane.Broker)
	}
	return ""
}

// detour says what becomes of a message while its broker is down.
func (s *Service) detour(e delay.Entry, route *upstream.Layout) string {
	const waits = "it waits until that broker is back"
	rerouteAfter := s.Schedule.Scheduler.RerouteAfter
	isOther := func(q codec.Queues) bool { return q.Broker != e.Lane.Broker && q.Perm&codec.PermWrite != 0 }
	switch {
	case e.Pinned:
		return waits + ": it has a sharding key, and must keep its queue"
	case rerouteAfter == 0:
		return waits + ": rerouting is off"
	case route != nil && !slices.ContainsFunc(route.Queues, isOther):
		return waits + ", or the topic has another broker"
	}
	return fmt.Sprintf("it goes to another broker of the topic, if there is one, after an outage of %s",
		delay.FormatDuration(rerouteAfter))
}
