package remoting

import (
	"fmt"
	"sync/atomic"
)

// smallShare is what a connection may hold however full the engine is, so that
// a few greedy peers do not cost the modest ones their service.
const smallShare = 256 << 10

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
	buffered := int64(cap(c.partial) + c.Unsent())
	if buffered != c.counted {
		c.Charge(int(buffered - c.counted))
		c.counted = buffered
	}

	var err error
	switch held, opts := c.budget.held.Load(), &c.engine.opts; {
	case c.closed:
		return
	case held > opts.ConnBytes:
		err = fmt.Errorf("%w: %d for this connection, and the limit is %d", ErrOverBudget, held, opts.ConnBytes)
	case held > smallShare && c.engine.total.Load() > opts.TotalBytes:
		err = fmt.Errorf("%w: %d for this connection, and all together are over the limit of %d", ErrOverBudget, held, opts.TotalBytes)
	default:
		return
	}
	c.budget.owner.Close(err)
	c.Close(err)
}
