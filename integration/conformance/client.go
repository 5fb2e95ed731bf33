package conformance

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/remoting"
)

// A broker is where requests go. A name server is one with no name.
type broker struct {
	name, addr string
	clock      clock
	levels     delay.Levels
	// levelsAssumed is set if nobody has told the table.
	levelsAssumed bool
}

type queue struct {
	*broker
	topic  string
	number int32
}

func (q queue) String() string { return fmt.Sprintf("queue %d of %s", q.number, q.name) }

// request returns a request about the queue.
func (q queue) request(code codec.Code, fields ...codec.Pair) *codec.Command {
	return codec.NewRequest(code,
		append(codec.Pairs{pair("topic", q.topic), codec.Int("queueId", q.number)}, fields...)...)
}

func pair(name, value string) codec.Pair { return codec.Pair{Name: name, Value: value} }

// A client is one instance of a library: an id, and a connection to each address.
type client struct {
	*run
	dialect  *dialect
	clientID string
	// pushed has the requests that brokers make. Any beyond its capacity are dropped.
	pushed chan *codec.Command

	dialling sync.Mutex
	conns    map[string]*remoting.Client
}

func (r *run) newClient(d *dialect) *client {
	return &client{
		run: r, dialect: d, clientID: "127.0.0.1@" + r.unique(), pushed: make(chan *codec.Command, 256),
		conns: map[string]*remoting.Client{},
	}
}

// replyTimeout bounds a reply, and the way of a plain message, on which every scenario builds.
func (r *run) replyTimeout() time.Duration { return max(r.cfg.Patience, DefaultPatience) }

func (c *client) conn(ctx context.Context, addr string) (*remoting.Client, error) {
	c.dialling.Lock()
	defer c.dialling.Unlock()
	if known := c.conns[addr]; known != nil && known.Err() == nil {
		return known, nil
	}
	dial := new(net.Dialer).DialContext
	if c.cfg.TLS != nil {
		dial = (&tls.Dialer{Config: c.cfg.TLS}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	if c.dialect.respell != nil {
		conn = &respeller{Conn: conn, respell: c.dialect.respell}
	}
	c.conns[addr] = remoting.NewClient(conn, func(req *codec.Command) {
		select {
		case c.pushed <- req:
		default:
		}
	})
	return c.conns[addr], nil
}

// call makes a request, and makes it again for as long as the answer is "busy".
func (c *client) call(ctx context.Context, to *broker, req *codec.Command) (*codec.Command, error) {
	for deadline := time.Now().Add(c.cfg.Patience); ; {
		reply, err := c.callOnce(ctx, to, req, c.replyTimeout())
		if err != nil || !compat.IsBusy(reply) || time.Now().After(deadline) || !sleep(ctx, 2*pollInterval) {
			return reply, err
		}
	}
}

var errNoReply = errors.New("no reply")

func (c *client) callOnce(
	ctx context.Context, to *broker, req *codec.Command, timeout time.Duration,
) (*codec.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := c.conn(ctx, to.addr)
	if err != nil {
		return nil, err
	}
	reply, err := conn.Call(ctx, c.dialect.dress(req, to.name, c.cfg.Credentials))
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w from %s in %s", errNoReply, to.addr, timeout)
	}
	return reply, err
}

// post makes a request, and waits for no reply.
func (c *client) post(ctx context.Context, to *broker, req *codec.Command) error {
	ctx, cancel := context.WithTimeout(ctx, c.replyTimeout())
	defer cancel()
	conn, err := c.conn(ctx, to.addr)
	if err != nil {
		return err
	}
	dressed := c.dialect.dress(req, to.name, c.cfg.Credentials)
	if c.dialect.isJava() {
		dressed.Flag |= codec.FlagOneWay
	}
	return conn.Send(ctx, dressed)
}

func (c *client) close() {
	c.dialling.Lock()
	defer c.dialling.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
}
