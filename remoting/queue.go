package remoting

import (
	"fmt"
	"slices"
	"time"
)

// One large message can wake hundreds of long polls, and the replies do not all fit in the budget.
// So a dialled connection needs room before it reads a large frame. Without room it is paused, and
// waits in its loop's queue. The rest of the frame stays in the kernel and at the peer meanwhile.
const (
	// queuedFrame is the size above which a frame needs room. It is the most that one read brings.
	queuedFrame = 64 << 10
	// queuePeriod is how often a queue looks for room, as gnet has no event for a drained buffer.
	queuePeriod = 4 * time.Millisecond
	// stallLimit closes an accepted connection that reads nothing for so long while frames wait for room.
	stallLimit = 10 * time.Second
)

// queue belongs to a loop.
type queue struct {
	waiting []*Conn            // oldest first
	unsent  map[*Conn]struct{} // the accepted connections whose draining makes room
	crowded bool               // a connection waits because of others, and not of its own client
	polling bool
}

// behind reports whether the client of a dialled connection has yet to read earlier replies.
func (c *Conn) behind() bool { return c.budget.owner.Unsent() > 0 }

// hasRoom reports whether a dialled connection may read a frame of this size now.
func (c *Conn) hasRoom(size int64) bool {
	opts := &c.engine.opts
	replies, total := c.engine.replies.Load(), c.engine.total.Load()
	switch {
	case size <= smallShare && !c.behind():
		return replies < opts.TotalBytes*2/3
	case total > opts.TotalBytes/2 && total+2*size > opts.TotalBytes: // a frame counts twice while it is copied
		return false
	case c.behind():
		return replies < opts.TotalBytes/8 && c.budget.held.Load()+size <= opts.ConnBytes/2
	default:
		return replies < opts.TotalBytes/5
	}
}

// seekRoom is for a dialled connection that has read the start of a large frame.
func (c *Conn) seekRoom(size int) {
	c.wanted = int64(size)
	q := &c.loop.queue
	overtakes := q.crowded && size > smallShare
	if !overtakes && c.hasRoom(c.wanted) {
		return
	}
	// The starts of the frames have a budget of their own. In the main one they could leave no room for any frame.
	if c.engine.starts.Load() > c.engine.opts.TotalBytes {
		c.Close(fmt.Errorf("%w: too many large replies are waiting for room", ErrOverBudget))
		return
	}
	if !c.pause() {
		return
	}
	q.waiting = append(q.waiting, c)
	q.crowded = q.crowded || !c.behind()
	c.loop.pollQueue()
}

func (l *loop) pollQueue() {
	if !l.queue.polling {
		l.queue.polling = true
		time.AfterFunc(queuePeriod, func() { l.run(l.serveQueue) })
	}
}

// serveQueue resumes the connections for which there is room now.
func (l *loop) serveQueue() {
	q := &l.queue
	for c := range q.unsent {
		c.account()
	}
	q.polling = false
	q.crowded = false
	q.waiting = slices.DeleteFunc(q.waiting, func(c *Conn) bool {
		if c.closed {
			return true
		}
		if c.hasRoom(c.wanted) {
			c.resume()
			return true
		}
		q.crowded = q.crowded || !c.behind()
		return false
	})
	if len(q.waiting) > 0 {
		l.engine.queuedAt.Store(new(time.Now()))
		l.pollQueue()
	}
}

// blocksOthers reports an accepted connection that has stopped reading, and holds room that frames wait for.
func (c *Conn) blocksOthers(now time.Time) bool {
	if !c.accepted() || c.Unsent() <= queuedFrame || now.Sub(c.lastDrained) < stallLimit {
		return false
	}
	queuedAt := c.engine.queuedAt.Load()
	return queuedAt != nil && now.Sub(*queuedAt) < tickInterval
}
