package broker

import (
	"time"
)

const (
	// maxLargeReplies is how many replies above maxPullBytes may be in memory at once. Without it,
	// one message of 4 MiB would be copied for all of its consumers at the same moment.
	maxLargeReplies = 4
	// largeReplyTimeout is how long one client may keep the others waiting. Java's consumers have
	// given up on a pull by then.
	largeReplyTimeout = 30 * time.Second
)

// inTurn runs answer, which may queue one large reply, once the broker has room for it. Clients
// take turns in the order in which they came. It returns when the reply has been written.
// If the connection closes first, answer does not run.
func (c *conn) inTurn(answer func()) {
	c.takingTurn.Lock()
	defer c.takingTurn.Unlock()
	if !c.out.awaitRoom() {
		return
	}
	select {
	case c.b.largeReplies <- struct{}{}:
		defer func() { <-c.b.largeReplies }()
	case <-c.closed:
		return
	}

	timeout := c.b.opts.wall.After(largeReplyTimeout)
	answer()
	select {
	case <-c.out.flushed():
	case <-timeout:
		c.b.opts.Logger.Warn("the embedded broker closed a connection that did not read a large reply",
			"limit", largeReplyTimeout)
		c.close()
	}
}

// large wraps a handler whose reply may be large.
func large(serve handler) handler {
	return func(r *request) (err error) {
		r.conn.inTurn(func() { err = serve(r) })
		return err
	}
}
