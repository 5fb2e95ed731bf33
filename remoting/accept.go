package remoting

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/panjf2000/gnet/v2"
)

// Serve accepts connections in the background until l or the engine is closed.
// accept runs on the new connection's loop and returns its handler. l must yield
// TCP or Unix sockets.
func (e *Engine) Serve(l net.Listener, accept func(*Conn) Handler) {
	e.ServeShared(l, accept, Sharing{})
}

// ServeShared is [Engine.Serve] for a port that HTTP's protocols use too.
func (e *Engine) ServeShared(l net.Listener, accept func(*Conn) Handler, sharing Sharing) {
	started := e.spawn(func() {
		defer context.AfterFunc(e.stopping, func() { _ = l.Close() })()
		for {
			nc, err := l.Accept()
			if err == nil {
				e.admit(nc, accept, &sharing)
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

func (e *Engine) admit(nc net.Conn, accept func(*Conn) Handler, sharing *Sharing) {
	c := e.newConn(nc, nil)
	c.opened = func() { c.handler = accept(c) }
	turnAway := func(err error) {
		_ = nc.Close()
		c.giveUpSockets()
		e.open.Add(-1)
		if errors.Is(err, errSilent) || e.stopping.Err() != nil {
			return
		}
		total := e.turnedAway.Add(1)
		e.turnedAwayLog.Do(func() {
			e.opts.Logger.Warn("turned a connection away", "client", c.remote.String(), "reason", err, "so_far", total)
		})
	}
	enrol := func(socket net.Conn, err error) {
		if guest, ok := socket.(*Guest); ok {
			guest.open(c)
			sharing.Serve(guest)
		} else if err == nil {
			err = c.enrol(nil, socket)
		}
		if err != nil {
			turnAway(err)
		}
	}

	if e.open.Add(1) > int64(e.opts.MaxConns) {
		turnAway(fmt.Errorf("%d connections are open, which is the limit", e.opts.MaxConns))
		return
	}
	switch err := c.takeSockets(); {
	case err != nil:
		turnAway(err)
	case e.opts.TLS == nil && sharing.Serve == nil:
		enrol(nc, nil)
	case !e.spawn(func() { enrol(e.negotiate(nc, sharing)) }):
		turnAway(net.ErrClosed)
	}
}

// enrol moves the socket to a loop, or to the least busy one if on is nil. It closes the socket if it fails.
func (c *Conn) enrol(on *loop, socket net.Conn) (err error) {
	c.engine.enrolling <- struct{}{}
	defer func() { <-c.engine.enrolling }()
	if on == nil {
		_, err = c.engine.pool.EnrollContext(socket, c)
		return err
	}
	enrolled, err := on.Enroll(gnet.NewContext(context.Background(), c), socket)
	if err != nil {
		_ = socket.Close()
		return err
	}
	return (<-enrolled).Err
}
