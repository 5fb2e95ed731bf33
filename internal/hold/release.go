package hold

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/upstream"
)

const (
	// turnTime is how long a batch that takes several requests goes on starting new
	// ones. It keeps turns short, and well inside the margin of a lease.
	turnTime = 100 * time.Millisecond
	// detourRouteAge is how old a route may be when another broker is picked from it.
	detourRouteAge = 3 * time.Second
)

// releaser is the schedulers' [delay.Sink].
type releaser struct {
	cluster *upstream.Cluster
	clock   *Clock
}

// Deliver implements [delay.Sink].
func (r *releaser) Deliver(ctx context.Context, b delay.Batch) []delay.Result {
	if !b.Elsewhere {
		return r.deliverTo(ctx, b.Lane.Broker, b.Lane.Queue, b.Messages)
	}
	results := []delay.Result{{Status: delay.Unavailable, Remark: "the topic has no other broker"}}
	route, err := r.cluster.Route(ctx, b.Lane.Topic, detourRouteAge)
	if err != nil {
		return results
	}
	others := slices.DeleteFunc(slices.Clone(route.Queues), func(q codec.Queues) bool {
		return q.Broker == b.Lane.Broker || q.Perm&codec.PermWrite == 0 || min(q.Read, q.Write) <= 0
	})
	for i := range others {
		// A lane keeps to one queue, and the lanes of a broker spread over the others.
		q := others[(int(b.Lane.Slot())+i)%len(others)]
		if results = r.deliverTo(ctx, q.Broker, b.Lane.Queue%min(q.Read, q.Write), b.Messages); results[0].Status == delay.Delivered {
			break
		}
	}
	return results
}

// deliverTo returns at least one result.
func (r *releaser) deliverTo(ctx context.Context, broker string, queue int32, messages []delay.Message) []delay.Result {
	sends := make([]codec.Send, 0, len(messages))
	for i := range messages {
		send, err := r.prepare(&messages[i], broker, queue)
		if err != nil && i == 0 {
			return []delay.Result{{Status: delay.Rejected, Remark: err.Error()}}
		} else if err != nil {
			break // it will be the first of the next turn
		}
		sends = append(sends, send)
	}
	settings, err := r.cluster.Settings(ctx, broker)
	if err != nil {
		return []delay.Result{{Status: delay.Unavailable, Remark: err.Error()}}
	}

	results := make([]delay.Result, 0, len(sends))
	start, singly := r.clock.base.Uptime(), 0
	for len(sends) > 0 && (len(results) == 0 || r.clock.base.Uptime()-start < turnTime) {
		n, send := 1, sends[0]
		if singly == 0 {
			if n = compat.BatchSize(sends, settings); n > 1 {
				send = compat.Batch(sends[:n], settings)
			}
		}
		result := judge(r.cluster.Call(ctx, broker, send.Command()))
		switch {
		case result.Status == delay.Unavailable, result.Status == delay.Refused && n == 1:
			return append(results, result)
		case result.Status != delay.Delivered && n > 1:
			singly = n // a refused batch stored nothing, and one message may be to blame
			continue
		}
		for range n {
			results = append(results, result)
		}
		sends, singly = sends[n:], max(singly-1, 0)
	}
	return results
}

func (r *releaser) prepare(m *delay.Message, broker string, queue int32) (codec.Send, error) {
	e, err := openEnvelope(m.Payload)
	if err != nil {
		return codec.Send{}, err
	}
	send := e.Send
	send.Broker, send.Queue = broker, queue
	due := m.Due - r.clock.offset.Load()
	if m.Due != e.Due && send.Properties.Get(compat.PropertyStartDeliverTime) != "" { // it was rescheduled
		send.Properties.Set(compat.PropertyStartDeliverTime, strconv.FormatInt(due, 10))
	}
	compat.MarkReleased(&send, e.ID, m.Lane.Level, due)
	return send, nil
}

func judge(reply *codec.Command, err error) delay.Result {
	if err != nil {
		return delay.Result{Status: delay.Unavailable, Remark: err.Error()}
	}
	if reply.Code.IsStored() {
		return delay.Result{Status: delay.Delivered}
	}
	result := delay.Result{Status: delay.Refused, Remark: fmt.Sprintf("code %d: %.500s", reply.Code, reply.Remark)}
	if compat.IsBusy(reply) {
		result.Status = delay.Unavailable
	} else if reply.Code == codec.MessageIllegal {
		result.Status = delay.Rejected
	}
	return result
}
