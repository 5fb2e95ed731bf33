package remoting

import (
	"fmt"
	"runtime/debug"
	"time"
)

// Recover must be deferred. It turns a panic into the end of this connection, with [ErrPanic]. If the
// connection was dialled, the accepted one that it belongs to ends too. The engine does that for
// all that runs on a loop. Any goroutine that works for the connection should do the same.
func (c *Conn) Recover() {
	if cause := recover(); cause != nil {
		c.panicked(cause)
	}
}

func (c *Conn) reportPanic(cause any) {
	c.engine.panics.Add(1)
	c.engine.opts.Logger.Error("closed a connection after a panic; this is a bug, so please report it",
		"client", c.budget.owner.remote.String(), "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
}

func (c *Conn) panicked(cause any) {
	c.reportPanic(cause)
	owner := c.budget.owner
	c.failed.Store(true)
	owner.failed.Store(true)
	c.Post(func() {
		owner.Close(ErrPanic)
		c.Close(ErrPanic)
	})
}

// guard runs f, which may call a handler.
func (c *Conn) guard(f func()) {
	defer c.Recover()
	f()
}

// noHandler stands in until a connection has its handler, which a panic can prevent.
type noHandler struct{}

func (noHandler) OnFrames(*Conn, []byte)  {}
func (noHandler) OnTick(*Conn, time.Time) {}
func (noHandler) OnClose(*Conn, error)    {}
