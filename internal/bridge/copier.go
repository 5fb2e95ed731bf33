package bridge

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/internal/client"
)

const maxBackoff = 5 * time.Second

// copier is the goroutine of one lane.
type copier struct {
	*runner
	sink *sink
	lane *lane
	slot *semaphore.Weighted

	// steady says that the last turn went well, so that the source queue is still the one that was read.
	steady bool
	// goal is where the source queue ended at first, or -1.
	goal int64
	// singlyBelow is the source offset that follows the last batch that was refused.
	singlyBelow int64
}

func (c *copier) loop(ctx context.Context) {
	var following sync.WaitGroup
	defer following.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following.Go(func() { c.followEnd(ctx) })

	var failingSince time.Time
	backoff, complain := pollPeriod, &rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		before, _ := c.position()
		err := c.turn(ctx)
		next, _ := c.position()
		if ctx.Err() != nil {
			return
		}
		c.steady = err == nil
		c.change(func() {
			c.lane.stalled = err != nil
			if f, ok := errors.AsType[fault](err); ok {
				c.failures[f.side]++
			}
		})
		if err == nil {
			if !failingSince.IsZero() {
				c.cfg.Logger.Info("a queue is being copied again", "queue", c.lane.Source.String())
				failingSince = time.Time{}
				backoff = pollPeriod
				complain = &rate.Sometimes{Interval: time.Minute}
			}
			if c.opts.Once && next >= c.goal {
				return
			} else if next == before { // a broker need not wait for messages as it was asked to
				_ = client.Sleep(ctx, pollPeriod)
			}
			continue
		}
		if failingSince.IsZero() || next > before {
			failingSince = time.Now()
		}
		if errors.As(err, new(identicalEnds)) || c.opts.Once && time.Since(failingSince) >= c.cfg.Wait {
			c.stop(fmt.Errorf("%s at offset %d: %w", c.lane.Source, next, err))
			return
		}
		complain.Do(func() {
			c.cfg.Logger.Warn("a queue is stalled, and will be tried again",
				"queue", c.lane.Source.String(), "offset", next, "error", err)
		})
		_ = client.Sleep(ctx, backoff)
		backoff = min(2*backoff, maxBackoff)
	}
}

// followEnd keeps the lag true while a page waits for the rate limit or the target.
// A lane that has caught up is in a pull, which tells.
func (c *copier) followEnd(ctx context.Context) {
	for client.Sleep(ctx, checkpointPeriod) == nil {
		var behind bool
		c.change(func() { behind = c.lane.Next < c.lane.sourceEnd })
		if !behind {
			continue
		}
		if end, err := c.from.MaxOffset(ctx, c.lane.Source); err == nil { // a failure shows on the next pull
			c.change(func() { c.lane.sourceEnd = max(c.lane.sourceEnd, end) })
		}
	}
}

func (c *copier) position() (next, stored int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lane.Next, c.lane.Stored
}

// turn reads a page, and deals with all of it.
func (c *copier) turn(ctx context.Context) error {
	from, stored := c.position()
	var wait time.Duration
	if !c.steady {
		if err := c.checkSource(ctx, from, stored); err != nil {
			return err
		}
	} else if !c.opts.Once {
		wait = pullWait
	}
	p, err := c.from.pull(ctx, c.lane.Source, from, wait)
	if err != nil {
		return err
	} else if p.end < from {
		return c.sourceChanged(fmt.Sprintf("now ends at offset %d, and had been read up to %d", p.end, from))
	}
	c.change(func() { c.lane.sourceEnd = p.end })
	if c.goal < 0 {
		c.goal = p.end
	}

	if err := c.slot.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.slot.Release(1)
	if c.limiter.Burst() == maxBatch {
		c.from.extend(ctx, c.lane.Source, &p, math.MaxInt64)
	}
	c.sink.turn.Lock()
	defer c.sink.turn.Unlock()
	if err := c.settle(ctx, c.sink); err != nil || c.lane.Next != from { // it may have been rewound
		return err
	}
	return c.copyPage(ctx, p)
}

// checkSource guards against a queue that has lost its end, as in a fail-over, and given the same
// offsets to other messages. To go on would skip those.
func (c *copier) checkSource(ctx context.Context, next, stored int64) error {
	if stored == 0 {
		return nil
	}
	m, err := c.from.at(ctx, c.lane.Source, next-1)
	if m != nil && m.StoreTime != stored {
		return c.sourceChanged(fmt.Sprintf("has another message at offset %d than the one that was read", next-1))
	}
	return err
}

func (c *copier) sourceChanged(how string) error {
	return c.from.failed(fmt.Errorf("%s %s, so it has lost messages or is another cluster's; "+
		"begin again in a new --data-dir, which repeats messages and skips none",
		c.lane.Source, how))
}

func (c *copier) copyPage(ctx context.Context, p page) error {
	if err := c.findOpposites(ctx, p.messages); err != nil {
		return err
	}
	l := c.lane
	for rest := p.messages; len(rest) > 0; {
		m, n := &rest[0], 1
		c.expireUpTo(m.QueueOffset)
		at, found := l.found[m.QueueOffset]
		switch {
		case found && at > l.Marks.last().Target:
			c.record(rest[:1], at)
		case l.isEcho(c.state.ID, m):
			c.pass(m, func(counts *Counts) { counts.Echoes++ })
		case c.ledger.covers(m, l.Source):
			c.pass(m, func(*Counts) {})
		default:
			for n < min(len(rest), c.limiter.Burst()) && rest[n].QueueOffset == m.QueueOffset+int64(n) &&
				!l.isEcho(c.state.ID, &rest[n]) && !c.ledger.covers(&rest[n], l.Source) {
				if _, ok := l.found[rest[n].QueueOffset]; ok {
					break
				}
				n++
			}
			if err := c.send(ctx, rest[:n]); err != nil {
				return err
			}
		}
		rest = rest[n:]
	}
	c.expireUpTo(p.next)
	return nil
}

// expireUpTo records that the source no longer has the messages before an offset.
func (c *copier) expireUpTo(offset int64) {
	l := c.lane
	if offset <= l.Next {
		return
	}
	c.cfg.Logger.Error("messages expired at the source before they were copied",
		"queue", l.Source.String(), "first", l.Next, "count", offset-l.Next)
	c.change(func() {
		l.Expired.add(l.Next, offset)
		c.advance(offset, 0)
	})
}

// pass moves the lane over a message that has no copy.
func (c *copier) pass(m *message, note func(*Counts)) {
	c.change(func() {
		note(c.counts[c.lane.Source.Topic])
		c.advance(m.QueueOffset+1, m.StoreTime)
	})
}

// record notes that consecutive messages have copies from a target offset on.
func (c *copier) record(messages []message, at int64) {
	n := int64(len(messages))
	last := &messages[n-1]
	c.change(func() {
		c.lane.Marks.add(mark{messages[0].QueueOffset, at})
		if n > 1 {
			c.lane.Marks.add(mark{last.QueueOffset, at + n - 1})
		}
		counts := c.counts[c.lane.Source.Topic]
		counts.Copied += n
		for i := range messages {
			counts.Bytes += int64(len(messages[i].Body))
		}
		c.sink.end = max(c.sink.end, at+n)
		if c.sink.Ours == at {
			c.sink.Ours += n
		}
		c.advance(last.QueueOffset+1, last.StoreTime)
	})
}

// advance needs c.mu.
func (c *copier) advance(next, stored int64) {
	l := c.lane
	if next == l.Next+1 {
		delete(l.found, l.Next)
	} else {
		for offset := range l.found {
			if offset < next {
				delete(l.found, offset)
			}
		}
	}
	l.Next = next
	l.Stored = stored
	c.sink.catchUp()
}
