package grpc

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

const (
	// defaultWait is that of Apache's proxy.
	defaultWait = 20 * time.Second
	// replyMargin is how long before a call's deadline a wait ends.
	replyMargin = time.Second
)

// call is one that is being served.
type call struct {
	*Server
	ctx    context.Context //nolint:containedctx // a call is spread over methods
	stream grpc.ServerStream
	conn   *conn
	from   gateway.Origin
	held   int // bytes that are charged until it ends
	// reserved is charged for messages that are not yet encoded. Their replies take it over.
	reserved int
}

// dialect is what the two protocols do differently for every call.
type dialect struct {
	// failure returns the answer to a call that has failed: a reply, or else an error of gRPC's own.
	failure func(*refusal) (proto.Message, error)
	// pickQueue is for [gateway.Origin].
	pickQueue func(key string, queues int) int
}

// stream describes a method. serve sends the replies, unless it returns an error.
//
// Every method is a stream to the library, so that a caller is identified before its request is read.
func (s *Server) stream(d dialect, name string, serve func(*call) error) grpc.StreamDesc {
	handle := func(_ any, stream grpc.ServerStream) (err error) {
		ctx := stream.Context()
		c := &call{Server: s, ctx: ctx, stream: stream, conn: connOf(ctx)}
		defer c.conn.Recover()
		defer func() { c.conn.Charge(-c.held - c.reserved) }()
		if err = c.identify(d); err != nil {
			c.conn.settle(streamWindow)
		} else if err = serve(c); err == nil {
			return nil
		}
		if ended, ok := err.(streamError); ok { //nolint:errorlint // nothing wraps it
			return ended.error
		}
		answer, err := d.failure(refusalOf(err))
		if err != nil {
			return err
		}
		return stream.SendMsg(&reply{message: answer, call: c})
	}
	return grpc.StreamDesc{StreamName: name, Handler: handle}
}

// unary describes a method with one request and one reply.
func unary[R any, Request interface {
	*R
	proto.Message
}](s *Server, d dialect, name string, serve func(*call, Request) (proto.Message, error)) grpc.StreamDesc {
	return s.stream(d, name, func(c *call) error {
		req := Request(new(R))
		if err := c.receive(req); err != nil {
			return err
		}
		answer, err := serve(c, req)
		if err != nil || answer == nil { // nil has been sent already
			return err
		}
		return c.send(answer)
	})
}

// streamError is one after which nothing more can be sent.
type streamError struct{ error }

func (c *call) header(name string) string {
	if values := metadata.ValueFromIncomingContext(c.ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (c *call) identify(d dialect) error {
	if c.cfg.Refusal != nil {
		return c.cfg.Refusal
	}
	c.from = c.conn.Origin(nil)
	c.from.PickQueue = d.pickQueue
	if c.gateway.IsGuarded() {
		c.from.Identity = identityOf(c.header("authorization"), c.header("x-mq-date-time"), c.from.Client.Addr())
	}
	caller, err := c.gateway.Identify(c.from.Identity)
	if err != nil {
		c.gateway.NoteDenied(c.from.Client, 0, err)
		return refuse(v2pb.Code_UNAUTHORIZED, "%v", err)
	}
	c.conn.described.Do(func() {
		c.conn.Listed.Update(func(listed *gateway.Client) {
			listed.Language = wire.Short(c.header("x-mq-language"))
			listed.Version = wire.Short(c.header("x-mq-client-version"))
			if !caller.Anonymous {
				listed.AccessKey = caller.AccessKey
			}
		})
	})
	return nil
}

// receive reads the only request of a call.
func (c *call) receive(into proto.Message) error {
	select {
	case c.conn.reading <- struct{}{}:
		defer func() { <-c.conn.reading }()
	case <-c.ctx.Done():
		c.conn.settle(streamWindow)
		return c.ctx.Err()
	}
	slow := time.AfterFunc(c.cfg.MessageTimeout, func() {
		c.conn.Drop(fmt.Errorf("a request was left half sent for over %s", c.cfg.MessageTimeout))
	})
	defer slow.Stop()
	size, err := c.receiveNext(into)
	c.hold(size)
	return err
}

// receiveNext reads a request, and returns its size.
func (c *call) receiveNext(into proto.Message) (int, error) {
	r := request{message: into}
	if err := c.stream.RecvMsg(&r); err != nil {
		c.conn.settle(c.cfg.MaxMessage)
		return 0, streamError{err}
	}
	c.conn.settle(r.size)
	if r.err != nil {
		return 0, refuse(v2pb.Code_BAD_REQUEST, "the request is not a %s: %v",
			into.ProtoReflect().Descriptor().Name(), r.err)
	}
	return r.size, nil
}

// hold charges bytes until the call ends.
func (c *call) hold(size int) {
	c.held += size
	c.conn.Charge(size)
}

// checkRoom is for new work that a client will bring again. What the call itself holds is no reason.
func (c *call) checkRoom() error {
	c.conn.Charge(-c.held)
	if c.conn.Congested() {
		c.held = 0
		return c.gateway.RefuseForRoom()
	}
	c.conn.Charge(c.held)
	return nil
}

// reserve makes room for messages that have been read. Many calls may have passed [call.checkRoom] together.
func (c *call) reserve(messages []consume.Message) error {
	size := consume.SizeOf(messages)
	if size > 0 && !c.conn.Reserve(size) {
		return c.gateway.RefuseForRoom()
	}
	c.reserved += size
	return nil
}

func (c *call) send(answer proto.Message) error {
	if err := c.stream.SendMsg(&reply{message: answer, call: c}); err != nil {
		return streamError{err}
	}
	return nil
}

// wait returns how long a long poll is to wait. asked may be nil.
func (c *call) wait(asked *durationpb.Duration) time.Duration {
	wait := defaultWait
	if asked != nil {
		wait = max(asked.AsDuration(), 0)
	}
	if deadline, ok := c.ctx.Deadline(); ok {
		left := time.Until(deadline)
		wait = min(wait, left-min(replyMargin, left/4))
	}
	return wait
}

// waitForCommands returns a context that also ends when the server stops.
func (c *call) waitForCommands() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.ctx)
	keep := context.AfterFunc(c.stopping, cancel)
	return ctx, func() {
		keep()
		cancel()
	}
}

// list records a client's id and one of its groups among the gateway's clients.
func (c *call) list(id, producerGroup, consumerGroup string) {
	c.conn.Listed.Update(func(listed *gateway.Client) {
		listed.ClientID = wire.Short(id)
		listed.Producers = gateway.WithGroup(listed.Producers, producerGroup)
		listed.Consumers = gateway.WithGroup(listed.Consumers, consumerGroup)
	})
}
