package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// nameServerTimeout lets a client, which waits 3 s, outlast two frozen name servers.
const nameServerTimeout = 900 * time.Millisecond

// failover prefers the name server that answered last.
type failover struct {
	addrs     []string
	call      func(ctx context.Context, addr string, req *codec.Command) (*codec.Command, error)
	timeout   time.Duration         // for each one
	switched  func(from, to string) // may be nil
	preferred atomic.Int64
}

func (f *failover) current() string { return f.addrs[f.preferred.Load()] }

// ask puts a request to one name server after another, until one answers. To say that it
// is busy or not ready is no answer.
func (f *failover) ask(ctx context.Context, req *codec.Command) (reply *codec.Command, err error) {
	first := int(f.preferred.Load())
	for i := range f.addrs {
		at := (first + i) % len(f.addrs)
		attempt, cancel := context.WithTimeout(ctx, f.timeout)
		reply, err = f.call(attempt, f.addrs[at], req)
		cancel()
		if err == nil && compat.IsBusy(reply) {
			err = fmt.Errorf("%s gave code %d: %.200s", f.addrs[at], reply.Code, reply.Remark)
		}
		if err == nil {
			if i > 0 && f.preferred.CompareAndSwap(int64(first), int64(at)) && f.switched != nil {
				f.switched(f.addrs[first], f.addrs[at])
			}
			return reply, nil
		}
	}
	return nil, fmt.Errorf("no name server answers: %w", err)
}

func (c *Cluster) newFailover() *failover {
	f := &failover{addrs: c.cfg.NameServers, call: c.pool.call, timeout: nameServerTimeout, switched: func(from, to string) {
		c.cfg.Logger.Warn("failed over to another name server", "from", from, "to", to)
	}}
	if len(f.addrs) == 1 {
		f.timeout *= 2
	}
	return f
}

// NameServer returns the address of the name server that answered last.
func (c *Cluster) NameServer() string { return c.names.current() }

// Ask puts a request to one name server after another, until one answers.
func (c *Cluster) Ask(ctx context.Context, req *codec.Command) (*codec.Command, error) {
	reply, err := c.names.ask(ctx, req)
	if err == nil && c.silent.Swap(false) {
		c.cfg.Logger.Info("a name server is answering again", "addr", c.NameServer())
	} else if err != nil && ctx.Err() == nil && !c.silent.Swap(true) {
		c.cfg.Logger.Warn("no name server answers; routes come from memory", "upstream", c.cfg.NameServers, "error", errors.Unwrap(err))
	}
	return reply, err
}

// AskAll puts a change to every name server, as mqadmin does when it knows them
// all: they do not talk to each other. It returns the first failure, if any.
func (c *Cluster) AskAll(ctx context.Context, req *codec.Command) (*codec.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	replies, errs := make([]*codec.Command, len(c.cfg.NameServers)), make([]error, len(c.cfg.NameServers))
	var all sync.WaitGroup
	for i, addr := range c.cfg.NameServers {
		all.Go(func() { replies[i], errs[i] = c.pool.call(ctx, addr, req) })
	}
	all.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("not every name server took the change; repeat it: %w", err)
	}
	for _, reply := range replies {
		if reply.Code != codec.Success {
			return reply, nil
		}
	}
	if req.Code == codec.DeleteTopicRoute {
		c.forget(ctx, req.Fields.Get("topic"))
	}
	return replies[0], nil
}

// Brokers is [Cluster.Ask] for a request whose answer names brokers, 105 or 106.
// The route is nil unless the reply's code is 0.
func (c *Cluster) Brokers(ctx context.Context, req *codec.Command) (*codec.Command, *codec.Route, error) {
	reply, err := c.Ask(ctx, req)
	if err == nil && req.Code == codec.GetClusterInfo {
		c.learnProxy(reply.Code == codec.NotSupported)
	}
	if err != nil || reply.Code != codec.Success {
		return reply, nil, err
	}
	route, err := codec.ParseRoute(reply.Body)
	if err != nil {
		return nil, nil, fmt.Errorf("the name server's answer: %w", err)
	}
	c.learnAddrs(route.Brokers)
	return reply, route, nil
}

// listBrokers asks for every broker, and so learns where they are.
func (c *Cluster) listBrokers(ctx context.Context) (*codec.Command, *codec.Route, error) {
	return c.Brokers(ctx, codec.NewRequest(codec.GetClusterInfo))
}
