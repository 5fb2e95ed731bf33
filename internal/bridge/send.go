package bridge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
)

const (
	// clockSkew is how far the target's clock is taken to be behind, for a copy that goes singly.
	clockSkew = time.Hour
	// entryProperties leaves room for what is added to a batch's entry, whose format cannot say that it has overflowed.
	entryProperties = codec.MaxPropertiesSize - 2048
)

// send copies consecutive messages, a request at a time, because brokers reorder pipelined ones.
func (c *copier) send(ctx context.Context, messages []message) error {
	q := c.sink.Target
	settings, err := c.to.Settings(ctx, q)
	if err != nil {
		return err
	}
	if err := c.limiter.WaitN(ctx, len(messages)); err != nil {
		return err
	}
	now, sends := time.Now(), make([]codec.Send, len(messages))
	for i := range messages {
		sends[i] = c.copyOf(&messages[i], q, now)
	}
	for i := 0; i < len(sends) && ctx.Err() == nil; {
		n, asBatch := 1, false
		if messages[i].QueueOffset < c.singlyBelow || !policy.MayBatch(&sends[i], settings) {
			sends[i] = c.copyOf(&messages[i], q, now.Add(-clockSkew))
		} else {
			n, asBatch = batchOf(sends[i:], settings)
		}
		for j := i; j < i+n; j++ {
			c.stamp(&sends[j], &messages[j], c.lane.Source, sends[i].BornTime)
		}
		request := sends[i]
		if asBatch {
			request = policy.Batch(make([]byte, 0, batchBytes(sends[i:i+n])), sends[i:i+n], settings)
		}
		at, err := c.put(ctx, &request, n)
		switch refusal := refusalOf(err); {
		case err == nil:
			err = c.stored(ctx, messages[i:i+n], at)
		case refusal == nil:
			c.sink.sure = false // it may be stored all the same
		case asBatch && policy.MayHaveStored(refusal): // the next turn looks first, and then sends them singly
			c.sink.sure = false
			c.singlyBelow = messages[i+n-1].QueueOffset + 1
		case asBatch: // it stored nothing, and one message may be to blame
			c.singlyBelow = messages[i+n-1].QueueOffset + 1
			continue
		case refusal.Code == codec.MessageIllegal || len(request.Body) == 0: // 5.5 has no code for an empty body
			err = c.refused(&messages[i], err)
		default:
			c.sink.sure = false
		}
		if err != nil {
			return err
		}
		i += n
	}
	return ctx.Err()
}

// batchOf returns how many of the first sends make the next request, and whether that is a batch.
func batchOf(sends []codec.Send, broker compat.Settings) (n int, asBatch bool) {
	n = slices.IndexFunc(sends, func(s codec.Send) bool { return codec.PropertiesSize(s.Properties) > entryProperties })
	if n == 0 || isRetry(sends[0].Topic) { // which takes no batches
		return 1, false
	} else if n > 0 {
		sends = sends[:n]
	}
	n = policy.BatchSize(sends, broker)
	// If a delivery time is still ahead by its clock, tminus holds a single send, but refuses copies in a batch.
	return n, n > 1 || sends[0].Properties.Get(compat.PropertyStartDeliverTime) != ""
}

func batchBytes(sends []codec.Send) (n int) {
	const overhead = 128
	for i := range sends {
		n += len(sends[i].Body) + codec.PropertiesSize(sends[i].Properties) + overhead
	}
	return n
}

// put returns the offset at which a send of n messages was stored.
// It outlasts ctx, so that a clean stop repeats nothing.
func (c *copier) put(ctx context.Context, send *codec.Send, n int) (int64, error) {
	reply, err := c.to.Send(context.WithoutCancel(ctx), c.sink.Target, send)
	if err != nil {
		return 0, err
	}
	at, err := reply.Fields.Int64("queueOffset")
	if err != nil {
		return 0, c.to.failed(err)
	}
	c.noteDurability(reply.Code, n)
	return at, nil
}

// noteDurability follows the answers to sends. Codes 10 to 12 say that a disk or a slave is behind.
// A later 0 covers them, because a broker flushes and replicates its log in order.
func (c *copier) noteDurability(code codec.Code, n int) {
	if code == codec.Success {
		c.change(func() { c.sink.Unconfirmed = 0 })
		return
	}
	c.change(func() { c.sink.Unconfirmed += int64(n) })
	c.warnUnconfirmed.Do(func() {
		c.cfg.Logger.Warn("the target stores copies without flushing or replicating them, so a fail-over may lose "+
			"them; keep the source",
			"queue", c.sink.Target.String(), "code", int(code))
	})
}

func (c *copier) stored(ctx context.Context, messages []message, at int64) error {
	s, m := c.sink, &messages[0]
	if at >= s.end {
		if at > s.end || s.lostTouch() {
			var err error
			if s.sure, err = c.keepsNewest(context.WithoutCancel(ctx), s); err != nil {
				return err
			} else if !s.sure {
				return c.to.failed(fmt.Errorf("%s no longer has the last copy that it acknowledged before offset %d",
					s.Target, at))
			}
		}
		s.checked = time.Now()
		c.record(messages, at)
		return nil
	}
	s.sure = false
	if isRetry(s.Target.Topic) {
		if _, _, err := c.to.bounds(ctx, s.Target, at+1); err != nil {
			return err
		}
		// From 5.1.1 a broker does this to every retry of a group that holds queue locks.
		// To try again would fill its dead letters.
		if there, err := c.holds(ctx, c.lane, mark{m.QueueOffset, at}); err != nil {
			return err
		} else if !there {
			c.skip(m, fmt.Errorf("the target made it a dead letter, and did not store it in %s", s.Target))
			return nil
		}
	}
	return c.to.failed(fmt.Errorf("%s stored a copy at offset %d, and had reached %d before", s.Target, at, s.end))
}

func (c *copier) refused(m *message, err error) error {
	if !c.opts.SkipRefused {
		return fmt.Errorf("%w; the message has %d bytes. Raise the target's limit, or give it up with --skip-refused",
			err, len(m.Body))
	}
	c.skip(m, err)
	return nil
}

func (c *copier) skip(m *message, why error) {
	c.cfg.Logger.Error("a message was not copied", "queue", c.lane.Source.String(), "offset", m.QueueOffset,
		"id", m.Properties.Get(codec.PropertyUniqueKey), "error", why)
	c.pass(m, func(*Counts) { c.lane.Refused.add(m.QueueOffset, m.QueueOffset+1) })
}
