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
// gnet cannot pause reading, so there is no back-pressure: a handler sheds work
// while congested, and the engine closes whoever goes on regardless.
type budget struct {
	owner *Conn
	held  atomic.Int64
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

// account charges the connection's own buffers, and enforces the limits.
func (c *Conn) account() {
	var buffered int64
	if !c.closed {
		buffered = int64(c.inbound.cost() + c.Unsent())
	}
	if buffered != c.counted {
		c.Charge(int(buffered - c.counted))
		c.counted = buffered
	}

	var err error
	switch held, total, opts := c.budget.held.Load(), c.engine.total.Load(), &c.engine.opts; {
	case c.closed:
		return
	case held > opts.ConnBytes:
		err = fmt.Errorf("%w: %d for this connection, and the limit is %d", ErrOverBudget, held, opts.ConnBytes)
	case held > smallShare && total > opts.TotalBytes, held > tinyShare && total-opts.TotalBytes > opts.TotalBytes/4:
		err = fmt.Errorf("%w: %d for this connection, and all together are over the limit of %d", ErrOverBudget, held, opts.TotalBytes)
	default:
		return
	}
	c.budget.owner.Close(err)
	c.Close(err)
}
