package remoting

import (
	"fmt"
	"sync/atomic"
)

const (
	// smallShare is what a connection may hold though the engine is full, so that a
	// few greedy peers do not cost the modest ones their service.
	smallShare = 256 << 10
	// tinyShare replaces it when so many use theirs that the total is over by a quarter.
	tinyShare = 16 << 10
)

// budget counts the bytes held for an accepted connection and those it dialled.
// Only large frames on dialled connections are made to wait; see [queue]. For the rest, a handler
// sheds work while congested, and the engine closes whoever goes on regardless.
type budget struct {
	owner   *Conn
	held    atomic.Int64
	sockets sockets
}

// Charge counts n bytes that the handler keeps on the connection's behalf. A
// negative n gives them back. Any goroutine may call it.
func (c *Conn) Charge(n int) {
	c.budget.held.Add(int64(n))
	c.engine.total.Add(int64(n))
}

// Congested reports that half of a budget is used, so that new work should be
// refused. Any goroutine may call it.
func (c *Conn) Congested() bool {
	held, opts := c.budget.held.Load(), &c.engine.opts
	return held > opts.ConnBytes/2 || held > smallShare && c.engine.total.Load() > opts.TotalBytes/2
}

// usage is what a connection holds, by the sum that it counts in.
type usage struct {
	held    int64 // in its budget, and in the engine's total
	replies int64 // the part of that which is on its way to an accepted connection
	start   int64 // of a frame, while the connection is paused
}

func (c *Conn) usage() usage {
	read, unsent := int64(c.inbound.cost()), int64(c.Unsent())
	switch {
	case c.closed:
		return usage{}
	case c.accepted():
		return usage{held: read + unsent, replies: unsent}
	case c.paused != nil:
		return usage{held: unsent, start: read}
	default:
		return usage{held: max(read, c.wanted) + unsent, replies: c.wanted}
	}
}

// recount brings the sums up to date with the connection's own buffers.
func (c *Conn) recount() {
	now, before := c.usage(), c.counted
	if now == before {
		return
	}
	c.counted = now
	c.Charge(int(now.held - before.held))
	if now.start != before.start {
		c.engine.starts.Add(now.start - before.start)
	}
	if now.replies == before.replies {
		return
	}
	c.engine.replies.Add(now.replies - before.replies)
	if now.replies > 0 && c.accepted() {
		c.loop.queue.unsent[c] = struct{}{}
	} else {
		delete(c.loop.queue.unsent, c)
	}
}

// account charges the connection's own buffers, and enforces the limits.
func (c *Conn) account() {
	c.recount()

	if c.closed {
		return
	}
	if err := c.checkBudget(); err != nil {
		c.budget.owner.Close(err)
		c.Close(err)
	}
}

// checkBudget returns why the connection must be closed, or nil. Any goroutine may call it.
func (c *Conn) checkBudget() error {
	switch held, total, opts := c.budget.held.Load(), c.engine.total.Load(), &c.engine.opts; {
	case held > opts.ConnBytes:
		return fmt.Errorf("%w: %d for this connection, and the limit is %d", ErrOverBudget, held, opts.ConnBytes)
	case held > smallShare && total > opts.TotalBytes, held > tinyShare && total-opts.TotalBytes > opts.TotalBytes/4:
		return fmt.Errorf("%w: %d for this connection, and all together are over the limit of %d",
			ErrOverBudget, held, opts.TotalBytes)
	}
	return nil
}
