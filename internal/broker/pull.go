package broker

import (
	"cmp"
	"math"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	maxPullBytes = 256 << 10
	maxPullWait  = time.Minute

	maxParkedPulls        = 64 << 10
	maxParkedPullsPerConn = 8 << 10
)

// A pull is one request for messages, which may be tried many times.
type pull struct {
	group, topic    string
	number          int32
	offset          int64
	version         int64   // of the subscription
	own             *filter // nil if the group's heartbeat has it
	messages, bytes int

	// The last try.
	queue  storage.Queue
	filter *filter
	page   storage.Page
}

// pull serves PULL_MESSAGE (11) and LITE_PULL_MESSAGE (361).
func (b *Broker) pull(r *request) (err error) {
	p := &pull{
		group: r.text(wire.FieldConsumerGroup), topic: r.text("topic"), number: r.int32("queueId"),
		offset:   r.int64("queueOffset"),
		messages: min(int(r.int32("maxMsgNums")), wire.MaxPullMessages),
		bytes:    min(int(r.int32Or("maxMsgBytes", maxPullBytes)), maxPullBytes),
	}
	var wait time.Duration
	var commitOffset int64
	flags := r.int32("sysFlag")
	if flags&wire.PullWaits != 0 {
		wait = time.Duration(min(max(r.int64("suspendTimeoutMillis"), 0),
			maxPullWait.Milliseconds())) * time.Millisecond
	}
	if flags&wire.PullCommits != 0 {
		commitOffset = r.int64("commitOffset")
	}
	if flags&wire.PullHasFilter == 0 {
		p.version = r.int64("subVersion")
	} else {
		p.own, err = r.conn.filters.compile(r.Fields.Get("expressionType"), r.Fields.Get("subscription"))
		r.err = cmp.Or(err, r.err)
	}
	if r.err != nil {
		return r.err
	}

	if err := b.try(p, maxPullBytes); err != nil {
		return err
	}
	if flags&wire.PullCommits != 0 {
		if _, err := b.store.SetOffset(p.group, p.queue, commitOffset); err != nil {
			return err
		}
	}
	if p.page.TooLarge || wait > 0 && p.offset == p.page.Max {
		return b.park(r.detach(), p, wait)
	}
	r.answer(p.reply(r.Head), nil)
	return nil
}

// try reads the queue. A later try goes on from where the last stopped, unless
// the filter or the topic is no longer the same. It stops at a message above largest.
func (b *Broker) try(p *pull, largest int) error {
	queue, f, err := b.resolve(p)
	if err != nil {
		return err
	}
	from := p.offset
	if f == p.filter && queue == p.queue {
		from = p.page.Next
	}
	sel := f.selection
	sel.Messages = p.messages
	sel.Bytes = p.bytes
	sel.Largest = largest
	p.queue = queue
	p.filter = f
	began := b.opts.wall.Uptime()
	p.page, err = b.store.Read(queue, from, sel)
	if err == nil && !p.page.TooLarge {
		b.traffic.countRead(p, b.opts.wall.Uptime()-began)
	}
	return err
}

// resolve checks that a pull is allowed, in Apache's order.
func (b *Broker) resolve(p *pull) (q storage.Queue, f *filter, err error) {
	group, err := b.group(p.group)
	if err != nil {
		return q, nil, err
	}
	if !group.Consume {
		return q, nil, refuse(codec.NoPermission, "group %q may not consume; change that with mqadmin updateSubGroup",
			p.group)
	}
	topic, err := b.consumedTopic(p.topic)
	switch {
	case err != nil:
		return q, nil, err
	case topic.Perm&codec.PermRead == 0:
		return q, nil, refuse(codec.NoPermission, "topic %q is not readable; change that with mqadmin updateTopic",
			p.topic)
	case p.number < 0 || p.number >= topic.ReadQueues:
		return q, nil, refuse(codec.SystemError, "queueId[%d] is illegal, topic %q has %d read queues", p.number,
			p.topic, topic.ReadQueues)
	}
	p.group, p.topic = group.Name, topic.Name // the store's copies do not keep the request in memory
	f = p.own
	if f == nil {
		f, err = b.clients.filterOf(group, p.topic, p.version)
	}
	return topic.Queue(p.number), f, err
}

// park answers a pull once there is a message for it, or after wait. A pull that has found a
// large message waits for its turn, however long that takes.
func (b *Broker) park(r *request, p *pull, wait time.Duration) error {
	c := r.conn
	if c.parked.Load() >= maxParkedPullsPerConn || !b.parked.TryAcquire(1) {
		return refuse(codec.ServiceNotAvailable,
			"too many pulls are waiting: the limits are %d on a connection and %d in all",
			maxParkedPullsPerConn, maxParkedPulls)
	}
	c.parked.Add(1)
	timeout := b.opts.wall.After(wait)
	c.spawn(func() {
		defer b.parked.Release(1)
		defer c.parked.Add(-1)
		last := wait == 0
		for done := false; !done; {
			if p.page.TooLarge {
				done = true // unless its turn comes
				c.inTurn(func() { done = b.resume(r, p, last, math.MaxInt) })
				continue
			}
			select {
			case <-b.store.Watch(p.queue, p.page.Next):
			case <-timeout:
				last = true
			case <-c.closed:
				return
			}
			done = b.resumeSmall(r, p, last)
		}
	})
	return nil
}

// resumeSmall resumes a pull once its client has read its earlier replies. It loads no large message.
func (b *Broker) resumeSmall(r *request, p *pull, last bool) bool {
	r.conn.filling.Lock()
	defer r.conn.filling.Unlock()
	r.conn.out.awaitRoom()
	return b.resume(r, p, last, maxPullBytes)
}

// resume tries a parked pull again, and reports whether it has been answered.
// Messages that its filter turns down do not end the wait.
func (b *Broker) resume(r *request, p *pull, last bool, largest int) bool {
	if err := b.try(p, largest); err != nil {
		r.fail(err)
		return true
	}
	if p.page.TooLarge || !last && p.page.Count == 0 && p.page.Next == p.page.Max {
		return false
	}
	r.answer(p.reply(r.Head), nil)
	return true
}

// reply words the last try. The remarks are the names of Apache's store statuses.
func (p *pull) reply(to codec.Head) *codec.Command {
	page := &p.page
	var code codec.Code
	var remark string
	next := page.Next
	switch {
	case page.Count > 0:
		code = codec.Success
		remark = "FOUND"
	case page.Max == 0 && next == 0:
		code = codec.PullNotFound
		remark = "NO_MESSAGE_IN_QUEUE"
	case page.Max == 0:
		code = codec.PullOffsetMoved
		remark = "NO_MESSAGE_IN_QUEUE"
		next = 0
	case next < page.Min:
		code = codec.PullOffsetMoved
		remark = "OFFSET_TOO_SMALL"
		next = page.Min
	case next > page.Max:
		code = codec.PullOffsetMoved
		remark = "OFFSET_OVERFLOW_BADLY"
		next = page.Max
	case next > p.offset:
		code = codec.PullRetry
		remark = "NO_MATCHED_MESSAGE"
	default:
		code = codec.PullNotFound
		remark = "OFFSET_OVERFLOW_ONE"
	}
	reply := to.Reply(code, remark, codec.Int("nextBeginOffset", next),
		codec.Int("minOffset", page.Min), codec.Int("maxOffset", page.Max),
		codec.Int("suggestWhichBrokerId", codec.MasterID))
	reply.Body = page.Records
	return reply
}
