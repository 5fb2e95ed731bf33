package hold

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
)

const (
	// turnTime is how long a batch that takes several requests goes on starting new
	// ones. It keeps turns short, and well inside the margin of a lease.
	turnTime = 100 * time.Millisecond
	// detourRouteAge is how old a route may be when another broker is picked from it.
	detourRouteAge = 3 * time.Second
)

// batchBuffer has room for a turn's messages with their added properties.
type batchBuffer [640 << 10]byte

var batchBuffers = sync.Pool{New: func() any { return new(batchBuffer) }}

// releaser is the schedulers' [delay.Sink].
type releaser struct {
	*confirmer
	cluster  *upstream.Cluster
	clock    *Clock
	counters *counters
}

// Deliver implements [delay.Sink].
func (r *releaser) Deliver(ctx context.Context, b delay.Batch) []delay.Result {
	if !b.Elsewhere {
		return r.deliverTo(ctx, b.Lane.Broker, b.Lane.Queue, b)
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
		if results = r.deliverTo(ctx, q.Broker, b.Lane.Queue%min(q.Read, q.Write), b); isStored(results[0]) {
			break
		}
	}
	return results
}

// deliverTo returns at least one result.
func (r *releaser) deliverTo(ctx context.Context, broker string, queue int32, b delay.Batch) []delay.Result {
	messages := b.Messages
	settings, err := r.cluster.Settings(ctx, broker)
	if err != nil {
		return []delay.Result{{Status: delay.Unavailable, Remark: err.Error()}}
	}
	sends, signers := make([]codec.Send, len(messages)), make([]compat.Credentials, len(messages))
	unsendable := make([]error, len(messages))
	for i := range messages {
		sends[i], signers[i], unsendable[i] = r.prepare(&messages[i], broker, queue)
	}

	results := make([]delay.Result, 0, len(sends))
	start, singlyUntil := r.clock.base.Uptime(), 0
	for i := 0; i < len(sends) && (i == 0 || r.clock.base.Uptime()-start < turnTime); i = len(results) {
		if b.Elsewhere && i > 0 && !isStored(results[i-1]) {
			break // a detour parks nothing, so what follows must wait too
		} else if unsendable[i] != nil {
			results = append(results, delay.Result{Status: delay.Rejected, Remark: unsendable[i].Error()})
			continue
		}
		end := i + 1
		for i >= singlyUntil && end < len(sends) && unsendable[end] == nil && signers[end].AccessKey == signers[i].AccessKey {
			end++
		}
		n, send := policy.BatchSize(sends[i:end], settings), sends[i]
		var buf *batchBuffer
		if n > 1 {
			buf, _ = batchBuffers.Get().(*batchBuffer)
			send = policy.Batch(buf[:0], sends[i:i+n], settings)
		}
		result := r.send(ctx, broker, &send, signers[i])
		if buf != nil && !result.MaybeSent { // otherwise it may still be being written
			batchBuffers.Put(buf)
		}
		switch {
		case result.Status == delay.Unavailable, result.MaybeSent, result.Status == delay.Refused && n == 1:
			return append(results, slices.Repeat([]delay.Result{result}, n)...)
		case !isStored(result) && n > 1:
			singlyUntil = i + n // a refused batch stored nothing, and one message may be to blame
		default:
			results = append(results, slices.Repeat([]delay.Result{result}, n)...)
		}
	}
	return results
}

// prepare returns a message as it is sent, and who signs it.
func (r *releaser) prepare(m *delay.Message, broker string, queue int32) (send codec.Send, signer compat.Credentials, err error) {
	e, err := openEnvelope(m.Payload)
	if err != nil {
		return send, signer, err
	}
	signer, ok := r.cluster.Signer(e.AccessKey)
	if !ok {
		return send, signer, fmt.Errorf("access key %q, which sent it, is no longer in --acl", e.AccessKey)
	}
	offset := r.clock.offset.Load()
	e.follow(m.Due, offset)
	send = e.Send
	send.Broker, send.Queue = broker, queue
	policy.MarkReleased(&send, e.ID, m.Lane.Level, m.Due-offset)
	return send, signer, nil
}
