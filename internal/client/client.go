// Package client is tminus's RocketMQ client.
//
// A [Client] acts for one account: it finds brokers by their routes, and sends, pulls and reads
// offsets, under one retry policy. The commands use it. The server acts for many accounts and remembers
// brokers in its own way, so it uses the two parts below that: a [Pool] and [NameServers].
//
// Start with [New].
package client

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Options tunes a [Client]. With zero values it repeats nothing, and waits as long as its caller does.
type Options struct {
	Retry Retry
	// Timeout bounds a request to a broker, with its repeats.
	Timeout time.Duration
	// Explain, if set, replaces each error of the methods that ask for something in particular.
	Explain func(error) error
}

// Retry says how a request is repeated while its broker answers that it is busy.
type Retry struct {
	Times int
	// The pause starts at MinPause, and doubles up to MaxPause.
	MinPause, MaxPause time.Duration
	// AnySend also repeats a send that the broker may have stored in spite of its answer.
	AnySend bool
	// Count, if set, is called before each repeat.
	Count func()
}

func (r Retry) allows(req, reply *codec.Command) bool {
	return compat.IsBusy(reply) && (r.AnySend || !req.Code.IsSend() || !policy.MayHaveStored(reply))
}

// Refusal is the error for a reply that is not the one hoped for.
type Refusal struct {
	What  string // was asked, such as "a send to orders/broker-a/0"
	Reply *codec.Command
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%s was answered with %s: %.300q", r.What, wire.DescribeCode(r.Reply.Code), r.Reply.Remark)
}

// Client makes signed requests of an [Endpoint]. It is safe for concurrent use.
type Client struct {
	endpoint Endpoint
	opts     Options
	pool     *Pool
	names    *NameServers

	mu      sync.Mutex
	masters map[string]master // by broker
}

// New connects to nothing until it is asked to.
func New(e Endpoint, opts Options) *Client {
	c := &Client{endpoint: e, opts: opts, pool: NewPool(patiently(e.Dialer())), masters: map[string]master{}}
	c.names = &NameServers{Addrs: e.NameServers, Call: c.CallAddr, Timeout: ReplyTimeout}
	return c
}

// Close must follow the last call.
func (c *Client) Close() { c.pool.Close() }

func (c *Client) explain(err error) error {
	if err == nil || c.opts.Explain == nil {
		return err
	}
	return c.opts.Explain(err)
}

// Refused returns the error for a reply that is not the one hoped for.
func (c *Client) Refused(what string, reply *codec.Command) error {
	return c.explain(&Refusal{What: what, Reply: reply})
}

// CallAddr returns the reply of the server at addr, whatever its code. It leaves req as it is.
func (c *Client) CallAddr(ctx context.Context, addr string, req *codec.Command) (*codec.Command, error) {
	signed := *req
	if c.endpoint.Credentials.AccessKey != "" {
		// ONS's own clients all name their channel. Apache's brokers take it for one more signed field.
		signed.Fields = append(slices.Clip(req.Fields), wire.Field("OnsChannel", "ALIYUN"))
		c.endpoint.Credentials.Sign(&signed)
	}
	return c.pool.Call(ctx, addr, &signed)
}

// Ask puts a request to one name server after another, until one answers.
func (c *Client) Ask(ctx context.Context, req *codec.Command) (*codec.Command, error) {
	reply, err := c.names.Ask(ctx, req)
	return reply, c.explain(err)
}

// Call returns the reply of a queue's master, whatever its code.
func (c *Client) Call(ctx context.Context, q wire.Queue, req *codec.Command) (*codec.Command, error) {
	addr, err := c.findMaster(ctx, q)
	if err != nil {
		return nil, err
	}
	if c.opts.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.opts.Timeout)
		defer cancel()
	}
	reply, err := c.callWithRetries(ctx, addr, req)
	if err != nil || compat.IsBusy(reply) {
		c.updateMaster(q.Broker, func(m *master) { m.doubted = true })
	}
	if err != nil {
		return nil, c.explain(fmt.Errorf("broker %s: %w", q.Broker, err))
	}
	return reply, nil
}

func (c *Client) callWithRetries(ctx context.Context, addr string, req *codec.Command) (*codec.Command, error) {
	retry := c.opts.Retry
	pause := retry.MinPause
	for repeats := 0; ; repeats++ {
		reply, err := c.CallAddr(ctx, addr, req)
		if err != nil || repeats == retry.Times || !retry.allows(req, reply) || Sleep(ctx, pause) != nil {
			return reply, err
		}
		pause = min(2*pause, retry.MaxPause)
		if retry.Count != nil {
			retry.Count()
		}
	}
}

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
