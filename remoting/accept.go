package remoting

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// Serve accepts connections in the background until l or the engine is closed.
// accept runs on the new connection's loop and returns its handler. l must yield
// TCP or Unix sockets.
func (e *Engine) Serve(l net.Listener, accept func(*Conn) Handler) {
	started := e.spawn(func() {
		defer context.AfterFunc(e.stopping, func() { _ = l.Close() })()
		for {
			nc, err := l.Accept()
			if err == nil {
				e.admit(nc, accept)
				continue
			} else if errors.Is(err, net.ErrClosed) {
				return
			}
			// Out of descriptors, most likely: the listener itself is still good.
			e.opts.Logger.Warn("cannot accept a connection", "addr", l.Addr().String(), "error", err)
			select {
			case <-time.After(time.Second):
			case <-e.stopping.Done():
			}
		}
	})
	if !started {
		_ = l.Close()
	}
}

func (e *Engine) admit(nc net.Conn, accept func(*Conn) Handler) {
	c := e.newConn(nc, nil)
	c.opened = func() { c.handler = accept(c) }
	turnAway := func(err error) {
		e.open.Add(-1)
		_ = nc.Close()
		if !errors.Is(err, errSilent) && e.stopping.Err() == nil {
			e.turnedAway.Do(func() { e.opts.Logger.Warn("turned a connection away", "client", c.remote.String(), "reason", err) })
		}
	}
	enrol := func(socket net.Conn, err error) {
		if err == nil {
			_, err = e.pool.EnrollContext(socket, c)
		}
		if err != nil {
			turnAway(err)
		}
	}

	switch open := e.open.Add(1); {
	case open > int64(e.opts.MaxConns):
		turnAway(fmt.Errorf("%d connections are open, which is the limit", e.opts.MaxConns))
	case e.opts.TLS == nil:
		enrol(nc, nil)
	case !e.spawn(func() { enrol(e.negotiate(nc)) }):
		turnAway(net.ErrClosed)
	}
}
