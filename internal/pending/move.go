package pending

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
)

// ErrBadMove is wrapped by the error for a move between brokers that cannot be meant.
var ErrBadMove = errors.New("cannot move")

// MoveAll gives the matching messages of one broker to another. Each keeps its ids, its time and its state.
// It keeps its queue's number too, unless the topic has fewer queues there.
func (s *Service) MoveAll(ctx context.Context, b *Bulk, from, to string) error {
	s.Upstream.Discover(ctx)
	switch brokers := s.Upstream.BrokerNames(); {
	case from == to:
		return fmt.Errorf("%w from broker %.80q to itself; name two brokers", ErrBadMove, from)
	case !slices.Contains(brokers, to):
		return fmt.Errorf("%w to broker %.80q, since the name servers list only [%s]; name one of those",
			ErrBadMove, to, strings.Join(brokers[:min(len(brokers), 10)], ", "))
	}
	var asking sync.Mutex
	byTopic := map[string]func() (int32, error){} // a name server that hangs is waited for once
	return s.changeAll(ctx, b, func(_ context.Context, e delay.Entry) (bool, error) {
		topic := e.Lane.Topic
		if e.Lane.Broker != from {
			return false, errSpared
		}
		asking.Lock()
		if byTopic[topic] == nil {
			byTopic[topic] = sync.OnceValues(func() (int32, error) { return s.queuesOn(ctx, to, topic) })
		}
		count := byTopic[topic]
		asking.Unlock()

		queues, err := count()
		if err != nil {
			return false, err
		}
		return e.MaybeSent, s.Schedule.Move(context.WithoutCancel(ctx), e, to, e.Lane.Queue%queues, b.By)
	})
}

// queuesOn returns how many queues of a topic on a broker are both written and read, or a [*hold.Left].
func (s *Service) queuesOn(ctx context.Context, broker, topic string) (int32, error) {
	route, err := s.Upstream.Layout(ctx, topic, time.Second)
	if route == nil {
		return 0, hold.Leave(adminapi.NoQueue, "topic %s has no route: %v", topic, err)
	}
	if route.IsStatic() {
		return 0, hold.Leave(adminapi.NoQueue, "topic %s is static, so its messages follow their queues", topic)
	}
	q, _ := route.QueuesOn(broker)
	if min(q.Read, q.Write) < 1 || q.Perm&codec.PermWrite == 0 {
		return 0, hold.Leave(adminapi.NoQueue, "topic %s cannot be written on broker %s; create it there",
			topic, broker)
	}
	return min(q.Read, q.Write), nil
}
