package remoting

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"

	"github.com/tminus-mq/tminus/codec"
)

// Client makes requests on one connection. Any number of goroutines may use it.
// Once the connection fails every call does, and the owner makes a new Client.
type Client struct {
	conn      net.Conn
	onRequest func(*codec.Command)
	out       chan outgoing
	done      chan struct{} // closed when err is set
	workers   sync.WaitGroup

	mu      sync.Mutex
	opaque  int32
	waiting map[int32]chan<- *codec.Command
	err     error
}

// outgoing is a frame whose body may be apart, so that a large one is not copied.
type outgoing struct{ start, body []byte }

// NewClient takes over conn. onRequest gets the requests that the server makes,
// on the reading goroutine; if it is nil they are dropped.
func NewClient(conn net.Conn, onRequest func(*codec.Command)) *Client {
	c := &Client{
		conn:      conn,
		onRequest: onRequest,
		out:       make(chan outgoing, 256),
		done:      make(chan struct{}),
		waiting:   map[int32]chan<- *codec.Command{},
	}
	c.workers.Go(func() { c.fail(c.read()) })
	c.workers.Go(func() { c.fail(c.write()) })
	return c
}

// Call sends req under an opaque of the client's choosing, and returns the reply,
// whatever its code. After an error the server may or may not have acted, and the
// body may still be being written, so it must not be reused.
func (c *Client) Call(ctx context.Context, req *codec.Command) (*codec.Command, error) {
	replied := make(chan *codec.Command, 1)
	numbered := *req
	c.mu.Lock()
	c.opaque++
	numbered.Opaque = c.opaque
	c.waiting[numbered.Opaque] = replied
	c.mu.Unlock()

	err := c.queue(ctx, outgoing{numbered.EncodeHeader(), numbered.Body})
	if err == nil {
		select {
		case reply := <-replied:
			return reply, nil
		case <-c.done:
			err = c.Err()
		case <-ctx.Done():
			err = fmt.Errorf("no reply from %s: %w", c.conn.RemoteAddr(), ctx.Err())
		}
	}
	c.take(numbered.Opaque)
	select {
	case reply := <-replied: // it came in just before the connection went
		return reply, nil
	default:
		return nil, err
	}
}

// Send queues cmd as it is, and waits for nothing: it suits one-way requests,
// and replies to the server.
func (c *Client) Send(ctx context.Context, cmd *codec.Command) error {
	return c.queue(ctx, outgoing{start: cmd.Encode()})
}

func (c *Client) queue(ctx context.Context, f outgoing) error {
	if err := c.Err(); err != nil {
		return err
	}
	select {
	case c.out <- f:
		return nil
	case <-c.done:
		return c.Err()
	case <-ctx.Done():
		return fmt.Errorf("%s is not reading: %w", c.conn.RemoteAddr(), ctx.Err())
	}
}

// Err returns why the connection ended, or nil while it has not.
func (c *Client) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// Close ends the connection and fails the calls that are waiting.
func (c *Client) Close() {
	c.fail(net.ErrClosed)
	c.workers.Wait()
}

func (c *Client) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = fmt.Errorf("connection to %s: %w", c.conn.RemoteAddr(), err)
		close(c.done)
		_ = c.conn.Close()
	}
}

func (c *Client) take(opaque int32) chan<- *codec.Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	replied := c.waiting[opaque]
	delete(c.waiting, opaque)
	return replied
}

func (c *Client) read() error {
	r := bufio.NewReaderSize(c.conn, 32<<10)
	for {
		f, err := ReadFrame(r)
		if err != nil {
			return err
		}
		cmd, err := codec.Decode(f)
		switch {
		case err != nil:
			return err
		case cmd.IsReply():
			if replied := c.take(cmd.Opaque); replied != nil {
				replied <- cmd
			}
		case c.onRequest != nil:
			c.onRequest(cmd)
		}
	}
}

// write flushes only when the queue is empty, so concurrent calls share system calls.
func (c *Client) write() error {
	w := bufio.NewWriterSize(c.conn, 64<<10)
	for {
		select {
		case f := <-c.out:
			_, _ = w.Write(f.start) // a failure sticks, and the next write returns it
			_, err := w.Write(f.body)
			if err == nil && len(c.out) == 0 && c.crowded() {
				runtime.Gosched() // lets the callers that a read has just woken add theirs
			}
			if err == nil && len(c.out) == 0 {
				err = w.Flush()
			}
			if err != nil {
				return err
			}
		case <-c.done:
			return net.ErrClosed
		}
	}
}

// crowded reports so many calls in flight that a moment's delay is nothing to the next.
func (c *Client) crowded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waiting) >= 16
}

// ReadFrame reads one frame of at most [codec.MaxFrameSize] into a new buffer.
func ReadFrame(r io.Reader) (codec.Frame, error) {
	var prefix [8]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size, err := codec.FrameSize(prefix[:], codec.MaxFrameSize)
	if err != nil {
		return nil, err
	}
	f := make(codec.Frame, size)
	if _, err := io.ReadFull(r, f[copy(f, prefix[:]):]); err != nil {
		return nil, err
	}
	return f, nil
}
