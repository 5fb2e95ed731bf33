//go:build integration

package rig

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/remoting"
)

// A Conn sends requests that no library would, and shows the replies as they
// are. It is for one goroutine at a time.
type Conn struct {
	conn   net.Conn
	in     *bufio.Reader
	opaque int32
	signer Credentials
}

// Dial connects to a name server or a broker, until the test ends.
func Dial(t testing.TB, addr string) *Conn {
	t.Helper()
	c, err := dial(addr)
	must(t, err)
	t.Cleanup(c.HangUp)
	return c
}

func dial(addr string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", addr, Patience)
	if err != nil {
		return nil, err
	}
	return &Conn{conn: conn, in: bufio.NewReader(conn)}, nil
}

// As makes the connection sign its requests from now on, and returns it.
func (c *Conn) As(signer Credentials) *Conn {
	c.signer = signer
	return c
}

// Call sends a request and returns its reply, whatever the code.
func (c *Conn) Call(t testing.TB, req *codec.Command) *codec.Command {
	t.Helper()
	return c.Pipeline(t, req)[0]
}

// Pipeline sends all the requests before it reads, and returns the replies in their order.
func (c *Conn) Pipeline(t testing.TB, reqs ...*codec.Command) []*codec.Command {
	t.Helper()
	replies, err := c.exchange(Patience, reqs...)
	must(t, err)
	return replies
}

// Post writes a command as it is, and waits for nothing.
func (c *Conn) Post(t testing.TB, cmd *codec.Command) {
	t.Helper()
	must(t, c.Pour(cmd.Encode(), Patience))
}

// Await returns the next command that is wanted, and passes over the others.
func (c *Conn) Await(t testing.TB, wanted func(*codec.Command) bool) *codec.Command {
	t.Helper()
	must(t, c.conn.SetDeadline(time.Now().Add(Patience)))
	for {
		cmd, err := c.read()
		must(t, err)
		if wanted(cmd) {
			return cmd
		}
	}
}

// Pour writes raw bytes, whole frames or not, and gives up after limit.
func (c *Conn) Pour(data []byte, limit time.Duration) error {
	if err := c.conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	_, err := c.conn.Write(data)
	return err
}

// AwaitHangUp discards what arrives, and fails the test unless the server closes the connection within limit.
func (c *Conn) AwaitHangUp(t testing.TB, limit time.Duration) {
	t.Helper()
	must(t, c.conn.SetDeadline(time.Now().Add(limit)))
	if _, err := io.Copy(io.Discard, c.in); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the connection is still open after %s", limit)
	}
}

// HangUp closes the connection before the test ends.
func (c *Conn) HangUp() { _ = c.conn.Close() }

// Try sends a request and waits up to limit for its reply. If none comes and
// the connection stays open, the error is [os.ErrDeadlineExceeded].
func (c *Conn) Try(req *codec.Command, limit time.Duration) (*codec.Command, error) {
	replies, err := c.exchange(limit, req)
	if err != nil {
		return nil, err
	}
	return replies[0], nil
}

func (c *Conn) exchange(limit time.Duration, reqs ...*codec.Command) ([]*codec.Command, error) {
	first := c.opaque
	var out []byte
	for _, req := range reqs {
		req.Opaque = c.opaque
		c.opaque++
		out = c.signer.sign(req).Append(out)
	}
	if err := c.Pour(out, limit); err != nil {
		return nil, err
	}

	replies := make([]*codec.Command, len(reqs))
	for missing := len(reqs); missing > 0; {
		reply, err := c.read()
		if err != nil {
			return nil, fmt.Errorf("await the reply to code %d: %w", reqs[0].Code, err)
		}
		// Passed over: a broker's own requests, and replies to calls that gave up.
		if i := int(reply.Opaque - first); reply.IsReply() && i >= 0 && i < len(reqs) {
			if replies[i] != nil {
				return nil, fmt.Errorf("two replies to one request with code %d", reqs[i].Code)
			}
			replies[i] = reply
			missing--
		}
	}
	return replies, nil
}

func (c *Conn) read() (*codec.Command, error) {
	frame, err := remoting.ReadFrame(c.in)
	if err != nil {
		return nil, err
	}
	return codec.Decode(frame)
}

// ask makes one request on a connection of its own, and takes any code but 0 for an error.
func (e Endpoint) ask(addr string, req *codec.Command) (*codec.Command, error) {
	c, err := e.dial(addr)
	if err != nil {
		return nil, err
	}
	defer c.HangUp()
	reply, err := c.Try(req, Patience)
	if err != nil {
		return nil, err
	}
	if reply.Code != codec.Success {
		return nil, fmt.Errorf("%s answered code %d with %d: %s", addr, req.Code, reply.Code, reply.Remark)
	}
	return reply, nil
}
