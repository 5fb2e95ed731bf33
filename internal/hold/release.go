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

// turnTime is how long a batch that takes several requests goes on starting new
// ones. It keeps turns short, and well inside the margin of a lease.
const turnTime = 100 * time.Millisecond

// batchBuffer has room for a turn's messages with their added properties.
type batchBuffer [640 << 10]byte

var batchBuffers = sync.Pool{New: func() any { return new(batchBuffer) }}

// releaser is the schedulers' [delay.Sink].
type releaser struct {
	*confirmer
	clock    *Clock
	counters *counters
}

// release is a message as it is sent.
type release struct {
	send   codec.Send
	sender string // its access key
	signer compat.Credentials
	pinned bool
	err    error // why it cannot be sent
}

func (rel *release) result(status delay.Status, why error) delay.Result {
	return delay.Result{Status: status, Remark: why.Error(), Sender: rel.sender}
}

// deliverTo sends messages to one broker, in order. It returns at least one result.
func (r *releaser) deliverTo(ctx context.Context, to destination, messages []delay.Message) []delay.Result {
	releases := make([]release, len(messages))
	for i := range messages {
		releases[i] = r.prepare(&messages[i], to)
	}
	settings, err := r.cluster.Settings(ctx, to.broker)
	if err != nil {
		return []delay.Result{releases[0].result(delay.Unavailable, err)}
	}

	results := make([]delay.Result, 0, len(releases))
	var refusedBatch []delay.Result // the results up to the end of the last batch that was refused
	permitted := map[string]bool{}  // the senders that the broker has taken a message from
	start := r.clock.base.Uptime()
	for len(results) < len(releases) {
		rest := releases[len(results):]
		unchecked := !policy.ChecksBatches(settings) && !permitted[rest[0].sender]
		if len(results) < len(refusedBatch) || unchecked {
			rest = rest[:1]
		}
		answers := r.sendFirst(ctx, to.broker, settings, rest)
		result := answers[0]
		if len(answers) > 1 && !isStored(result) && result.Status != delay.Unavailable {
			refusedBatch = slices.Concat(results, answers) // one message may be to blame, so they go singly
			continue
		}
		results = append(results, answers...)
		permitted[rest[0].sender] = isStored(result)

		// A detour parks nothing, so what follows a rejected message must wait too.
		settled := isStored(result) || result.Status == delay.Rejected && !to.detour
		if !settled || r.clock.base.Uptime()-start >= turnTime {
			break
		}
	}
	return keepMaybeSent(refusedBatch, results)
}

// sendFirst makes one request, and returns a result for each of the first releases that were in it.
func (r *releaser) sendFirst(
	ctx context.Context, broker string, settings compat.Settings, releases []release,
) []delay.Result {
	first := &releases[0]
	if first.err != nil {
		return []delay.Result{first.result(delay.Rejected, first.err)}
	}
	sends := batchable(releases, settings)
	if len(sends) < 2 {
		to := upstream.Target{Broker: broker, Settings: settings, Signer: first.signer}
		return []delay.Result{r.sendSingly(ctx, to, first)}
	}
	buf, _ := batchBuffers.Get().(*batchBuffer)
	batch := policy.Batch(buf[:0], sends, settings)
	result, ids := r.send(ctx, broker, &batch, first.signer)
	if !result.MaybeSent { // otherwise it may still be being written
		batchBuffers.Put(buf)
	}
	return resultsOfBatch(result, ids, len(sends))
}

// batchable returns the sends of the first releases that can share a request.
func batchable(releases []release, settings compat.Settings) []codec.Send {
	first := &releases[0]
	if len(releases) == 1 || !policy.MayBatch(&first.send, settings) {
		return nil
	}
	sends := make([]codec.Send, 0, len(releases))
	for i := range releases {
		next := &releases[i]
		if next.err != nil || next.signer.AccessKey != first.signer.AccessKey || next.send.Queue != first.send.Queue {
			break
		}
		sends = append(sends, next.send)
	}
	return sends[:policy.BatchSize(sends, settings)]
}

func (r *releaser) sendSingly(ctx context.Context, to upstream.Target, rel *release) delay.Result {
	onlyDelays, err := r.cluster.TakesOnlyDelays(ctx, to, &rel.send)
	if err != nil {
		return rel.result(delay.Unavailable, err)
	}
	if onlyDelays {
		policy.MarkAsDelay(&rel.send)
	}
	result, _ := r.send(ctx, to.Broker, &rel.send, rel.signer)

	if _, wrongType := policy.ExpectedType(result.Remark); wrongType && result.Status == delay.Rejected {
		// The topic's type may have just changed. Apache's proxy also says this when it cannot ask the broker for it.
		if err := r.cluster.Reach(ctx, to, rel.send.Topic); err != nil {
			return rel.result(delay.Unavailable, err)
		}
		result.Status = delay.Refused
	}
	if result.Status == delay.Refused && policy.ProxyLostBroker(result.Remark) {
		result.Status = delay.Unavailable
	}
	if rel.pinned && saysNoSuchQueue(result) {
		result.Status = delay.Rejected // it would hold up the messages that can go to another queue
	}
	return result
}

func (r *releaser) prepare(m *delay.Message, to destination) release {
	e, err := openEnvelope(m.Payload)
	if err != nil {
		return release{err: err}
	}
	rel := release{sender: e.AccessKey, pinned: m.Pinned}
	signer, ok := r.cluster.Signer(e.AccessKey)
	if !ok {
		rel.err = fmt.Errorf("access key %q, which sent it, is no longer in --acl", e.AccessKey)
		return rel
	}
	rel.signer = signer

	offset := r.clock.offset.Load()
	e.follow(m.Due, offset)
	rel.send = e.Send
	rel.send.Broker = to.broker
	rel.send.Queue = to.queue
	if m.Pinned {
		rel.send.Queue = m.Lane.Queue
		rel.err = to.notForPinned
	}
	policy.MarkReleased(&rel.send, e.ID, m.Lane.Level, m.Due-offset)
	return rel
}

// keepMaybeSent returns the results of a later attempt at the same messages. Those that the
// earlier attempt may have stored say so, even if the later one did not get as far.
func keepMaybeSent(earlier, later []delay.Result) []delay.Result {
	for i, result := range earlier {
		switch {
		case !result.MaybeSent:
		case i < len(later):
			later[i].MaybeSent = true
		case i == len(later):
			// It has had no try of its own, so the earlier refusal must not park it.
			result.Status = delay.Unavailable
			later = append(later, result)
		}
	}
	return later
}
