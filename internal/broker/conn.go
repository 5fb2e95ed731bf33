package broker

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

const (
	// A read buffer doubles whenever a read fills it, so only busy connections have large ones.
	minReadBuffer = 4 << 10
	maxReadBuffer = 256 << 10

	maxCalls    = 1024 // to one client, awaiting its answer
	callTimeout = 10 * time.Second
)

var errNoAnswer = errors.New("no answer")

// conn is one client's connection. Its requests take effect in the order in which
// they arrive; those that have to wait for something go on in goroutines.
type conn struct {
	b      *Broker
	socket net.Conn
	out    outbox
	closed chan struct{}
	close  func()
	opaque atomic.Int32

	parked     atomic.Int32
	filling    sync.Mutex // lets one parked pull at a time add to the outbox
	takingTurn sync.Mutex // lets the connection have one large reply at a time
	filters    filterCache

	mu    sync.Mutex
	calls map[int32]chan *codec.Command
}

func newConn(b *Broker, socket net.Conn) *conn {
	c := &conn{b: b, socket: socket, closed: make(chan struct{}), calls: map[int32]chan *codec.Command{}}
	c.out.init()
	c.close = sync.OnceFunc(func() {
		close(c.closed)
		c.out.discard()
		_ = socket.Close()
	})
	return c
}

// read serves frames until the connection ends, or sends something that is no frame.
func (c *conn) read() {
	buf := make([]byte, 0, minReadBuffer)
	for {
		n, readErr := c.socket.Read(buf[len(buf):cap(buf)])
		buf = buf[:len(buf)+n]
		rest, need, err := c.serveFrames(buf)
		if err != nil {
			c.b.opts.Logger.Warn("the embedded broker closed a connection", "error", err)
		}
		if err != nil || readErr != nil {
			return
		}
		size := min(cap(buf), maxReadBuffer)
		if len(buf) == cap(buf) {
			size = min(2*size, maxReadBuffer)
		}
		size = max(size, need)
		if size != cap(buf) {
			buf = append(make([]byte, 0, size), rest...)
		} else if len(rest) < len(buf) {
			buf = append(buf[:0], rest...)
		}
	}
}

// serveFrames returns what follows the whole frames in buf, and its full size if known.
func (c *conn) serveFrames(buf []byte) (rest []byte, need int, err error) {
	for {
		size, err := codec.FrameSize(buf, codec.MaxFrameSize)
		if err != nil || size == 0 || size > len(buf) {
			return buf, size, err
		}
		cmd, err := codec.Decode(buf[:size])
		if err != nil {
			return nil, 0, err
		}
		buf = buf[size:]
		if cmd.IsReply() {
			c.answered(cmd)
			continue
		}
		// What a departed client sent still takes effect, but nothing is read for it.
		if c.out.awaitRoom() || cmd.Code != codec.PullMessage && cmd.Code != codec.LitePullMessage {
			c.b.dispatch(&request{Command: cmd, conn: c})
		}
	}
}

// write empties the outbox into the socket.
func (c *conn) write() {
	var buf []byte
	for {
		var err error
		if buf, err = c.out.next(buf, c.closed); err != nil {
			c.close() // what was to be acknowledged is not durable
			return
		} else if buf == nil {
			return
		}
		if _, err := c.socket.Write(buf); err != nil {
			// The socket stays open: one-way sends may still be waiting in it.
			c.out.discard()
			return
		}
	}
}

// tell sends a one-way request. It never waits, and fails if the client has stopped reading.
func (c *conn) tell(req codec.Command) bool {
	req.Flag = codec.FlagOneWay
	req.Opaque = c.opaque.Add(1)
	return c.out.offer(&req)
}

// ask sends a request now, and does not wait. then gets the answer, or why there is none.
func (c *conn) ask(req *codec.Command, then func(*codec.Command, error)) {
	req.Opaque = c.opaque.Add(1)
	opaque, answer := req.Opaque, make(chan *codec.Command, 1)
	if !c.startCall(req, answer) {
		then(nil, errors.New("it is not keeping up with the requests sent to it"))
		return
	}
	timeout := c.b.opts.wall.After(callTimeout)
	c.spawn(func() {
		select {
		case reply := <-answer:
			then(reply, nil)
		case <-timeout:
			then(nil, fmt.Errorf("%w in %s", errNoAnswer, callTimeout))
		case <-c.closed:
			then(nil, errors.New("it has disconnected"))
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.calls, opaque)
	})
}

func (c *conn) startCall(req *codec.Command, answer chan *codec.Command) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.calls) >= maxCalls || !c.out.offer(req) {
		return false
	}
	c.calls[req.Opaque] = answer
	return true
}

func (c *conn) answered(reply *codec.Command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if answer, ok := c.calls[reply.Opaque]; ok {
		delete(c.calls, reply.Opaque)
		reply.Body = append([]byte(nil), reply.Body...)
		answer <- reply
	}
}
