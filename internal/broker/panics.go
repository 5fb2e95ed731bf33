package broker

import (
	"fmt"
	"runtime/debug"
)

// survive runs work and reports whether it finished. If work panics, survive logs that and returns.
// The broker shares its process with the held messages, which must still be released.
func (b *Broker) survive(job string, work func()) (finished bool) {
	defer func() {
		if cause := recover(); cause != nil {
			b.opts.Logger.Error("the embedded broker recovered from a panic; please report this bug",
				"job", job, "panic", fmt.Sprint(cause),
				"stack", string(debug.Stack()))
		}
	}()
	work()
	return true
}

// spawn runs work for the connection in a goroutine. A panic closes this connection and no other.
func (c *conn) spawn(work func()) {
	c.b.workers.Go(func() {
		if !c.b.survive("serve a connection, which is now closed", work) {
			c.close()
		}
	})
}
