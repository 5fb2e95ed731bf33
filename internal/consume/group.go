package consume

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/upstream"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// callTimeout bounds a request to a broker that does not ask it to wait.
	callTimeout = 5 * time.Second
	// batchBytes bounds the bodies of one pull, and of one receive. The first message is taken whatever its size.
	batchBytes = 1 << 20

	// sysInnerBatch marks a record of a BatchCQ topic, which is many messages at once.
	sysInnerBatch = 0x80
)

// group does the work of one subscription that needs no memory, at brokers and in the store.
type group struct {
	*Service
	name    leases.Subscription
	account string // the access key to try first
}

// at returns a queue as its broker knows it.
func (g group) at(q leases.Queue) wire.Queue {
	topic := g.name.Topic
	switch q.Source {
	case leases.Retries:
		topic = compat.RetryPrefix + g.name.Group
	case leases.Halves:
		topic = g.cfg.Staging
	case leases.Topic:
	}
	return wire.Queue{Topic: topic, Broker: q.Broker, ID: q.ID}
}

func (g group) call(
	ctx context.Context, broker string, req *codec.Command, timeout time.Duration,
) (*codec.Command, *client.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, conn, err := g.cfg.Cluster.CallForGroup(ctx, g.account, broker, req)
	if err != nil {
		g.cfg.Logger.Debug("a request for a consumer group failed", "broker", broker, "error", err)
		return nil, nil, silent(broker)
	}
	return reply, conn, nil
}

// pulled is a broker's answer to a pull.
type pulled struct {
	wire.Pulled
	records []codec.Record
	moved   bool // the broker has not read from the offset that was asked for
}

// pull fills in the request's group and queue.
func (g group) pull(ctx context.Context, q leases.Queue, req wire.PullRequest) (p pulled, err error) {
	req.Group = cmp.Or(g.name.Group, upstream.StagingGroup)
	req.Queue = g.at(q)
	if req.Filter.SQL {
		if refusal, err := g.cfg.Cluster.CheckFilter(ctx, g.account, &req); err != nil {
			return p, silent(q.Broker)
		} else if refusal != nil {
			return p, refusalOf(&req, refusal)
		}
	}
	timeout := callTimeout
	if req.Wait > 0 {
		timeout = upstream.PollTimeout
	}
	reply, _, err := g.call(ctx, q.Broker, req.Command(), timeout)
	if err != nil {
		return p, err
	}
	if !wire.IsPulled(reply.Code) {
		return p, refusalOf(&req, reply)
	}
	p.moved = reply.Code == codec.PullOffsetMoved
	if p.Pulled, err = wire.ParsePulled(reply); err != nil {
		return p, fmt.Errorf("%s: %w", req.Queue, err)
	}
	for rest := p.Records; len(rest) > 0; {
		var raw codec.RawRecord
		if raw, rest, err = codec.NextRecord(rest); err != nil {
			return p, fmt.Errorf("%s at offset %d: %w", req.Queue, req.Offset, err)
		}
		policy.Restore(&raw)
		record := raw.Decode()
		if record.SysFlag&sysInnerBatch != 0 {
			return p, unsupported(req.Queue.Topic, "keeps a batch as one record (BatchCQ)")
		}
		p.records = append(p.records, record)
	}
	return p, nil
}

func unsupported(topic, why string) error {
	return policy.Illegal(policy.ReasonTopic, "topic %s %s, so only remoting clients can consume it", topic, why)
}

// messagesOf returns the records that are the subscription's and pass the filter, as far as they fit
// in a batch. It lowers p.Next if it leaves some out for lack of room.
func (g group) messagesOf(q leases.Queue, p *pulled, filter wire.Filter) (messages []Message) {
	tags := filter.Tags()
	size := 0
	for i := range p.records {
		record := &p.records[i]
		if size >= batchBytes {
			p.Next = record.QueueOffset
			break
		}
		if q.Source == leases.Retries && !g.owns(record) ||
			tags != nil && !slices.Contains(tags, record.Properties.Get(codec.PropertyTags)) {
			continue
		}
		messages = append(messages, g.NewMessage(record))
		size += messages[len(messages)-1].Size()
	}
	return messages
}

// owns reports whether a record of the retry topic, which all of a group's topics share, is of this one.
func (g group) owns(retry *codec.Record) bool {
	return retry.Properties.Get(wire.PropertyRetryTopic) == g.name.Topic
}

// noteLost is for messages that a broker no longer has.
func (g group) noteLost(q leases.Queue, count int64) {
	total := g.Stats.Lost.Add(count)
	g.cfg.Logger.Warn("a broker has deleted unacknowledged messages; consume faster, or keep them longer",
		"group", g.name.Group, "queue", g.at(q).String(), "messages", count, "so_far", total)
}
