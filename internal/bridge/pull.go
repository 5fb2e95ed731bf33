package bridge

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	pullWait = 10 * time.Second
	// A backlog is read by up to pullWidth pulls at once, of about pageBytes together.
	pullWidth = 8
	pageBytes = 1 << 20
)

// page is what a queue holds from some offset up to next. An offset below next that has no message has expired.
type page struct {
	messages  []message
	next, end int64
	bytes     int
}

func (s *side) pull(ctx context.Context, q Queue, offset int64, wait time.Duration) (page, error) {
	pulled, err := s.Pull(ctx, wire.PullRequest{Group: s.group, Queue: q, Offset: offset, Wait: wait})
	if err != nil {
		return page{}, err
	}
	p, err := parsePage(pulled, q.Topic, offset)
	if err != nil {
		return page{}, s.failed(fmt.Errorf("%s at offset %d: %w", q, offset, err))
	}
	return p, nil
}

func parsePage(pulled wire.Pulled, topic string, offset int64) (page, error) {
	const innerBatch = 0x80
	records, err := codec.ParseRecords(pulled.Records)
	if err != nil {
		return page{}, err
	}
	p := page{
		next: max(pulled.Next, offset), end: pulled.End, bytes: len(pulled.Records),
		messages: make([]message, len(records)),
	}
	for i, r := range records {
		if r.QueueOffset < offset || r.QueueOffset >= p.next || r.SysFlag&innerBatch != 0 {
			return page{}, fmt.Errorf(
				"a record with offset %d is out of place; static and BatchCQ topics cannot be bridged", r.QueueOffset)
		}
		p.messages[i] = newMessage(r, topic)
		offset = r.QueueOffset + 1
	}
	if len(records) > 0 {
		p.end = max(p.end, p.next) // a broker notes the end before it reads
	}
	return p, nil
}

// extend adds to a page what follows it, up to limit. It guesses that further pulls will
// be as long, so that they can overlap, and keeps those that join up.
func (s *side) extend(ctx context.Context, q Queue, p *page, limit int64) {
	stride := int64(len(p.messages))
	if stride == 0 {
		return
	}
	first := p.next
	more := make([]page,
		max(min((min(limit, p.end)-first+stride-1)/stride, pullWidth-1, int64(pageBytes/p.bytes-1)), 0))
	var pulls sync.WaitGroup
	for i := range more {
		pulls.Go(func() { more[i], _ = s.pull(ctx, q, first+int64(i)*stride, 0) }) // a failure shows on the next pull
	}
	pulls.Wait()
	for i, m := range more {
		if first+int64(i)*stride != p.next || len(m.messages) == 0 {
			return
		}
		p.messages = append(p.messages, m.messages...)
		p.next = m.next
		p.end = max(p.end, m.end)
	}
}

// at returns the message at an offset, or nil if the queue has none there.
func (s *side) at(ctx context.Context, q Queue, offset int64) (*message, error) {
	p, err := s.pull(ctx, q, offset, 0)
	if err != nil || len(p.messages) == 0 || p.messages[0].QueueOffset != offset {
		return nil, err
	}
	return &p.messages[0], nil
}

// cursor reads a queue forwards, from next up to end.
type cursor struct {
	side      *side
	queue     Queue
	next, end int64
	read      []message
}

// take returns the next message if its offset is below limit, and else nil.
func (c *cursor) take(ctx context.Context, limit int64) (*message, error) {
	limit = min(limit, c.end)
	for len(c.read) == 0 && c.next < limit {
		p, err := c.side.pull(ctx, c.queue, c.next, 0)
		if err != nil {
			return nil, err
		} else if p.next == c.next {
			return nil, c.side.failed(fmt.Errorf("%s has nothing at offset %d, though it ended at %d; try again",
				c.queue, c.next, c.end))
		}
		c.side.extend(ctx, c.queue, &p, c.end)
		c.read = p.messages
		c.next = p.next
	}
	if len(c.read) == 0 || c.read[0].QueueOffset >= limit {
		return nil, nil
	}
	m := &c.read[0]
	c.read = c.read[1:]
	return m, nil
}

// scan shows visit the messages from first up to end, for as long as it returns true.
func (s *side) scan(ctx context.Context, q Queue, first, end int64, visit func(*message) bool) error {
	c := cursor{side: s, queue: q, next: first, end: end}
	for {
		if m, err := c.take(ctx, end); m == nil || !visit(m) {
			return err
		}
	}
}
