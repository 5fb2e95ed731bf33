package upstream

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// nameServerTimeout lets a client, which waits 3 s, outlast two frozen name servers.
const nameServerTimeout = 900 * time.Millisecond

// NameServer returns the address of the name server that answered last.
func (c *Cluster) NameServer() string { return c.names.Current() }

// Ask puts a request to one name server after another, until one answers.
func (c *Cluster) Ask(ctx context.Context, req *codec.Command) (*codec.Command, error) {
	reply, err := c.names.Ask(ctx, req)
	if err == nil && c.silent.Swap(false) {
		c.cfg.Logger.Info("a name server is answering again", "addr", c.NameServer())
	} else if err != nil && ctx.Err() == nil && !c.silent.Swap(true) {
		c.cfg.Logger.Warn("no name server answers; routes come from memory",
			"upstream", c.cfg.NameServers, "error", errors.Unwrap(err))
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
		all.Go(func() { replies[i], errs[i] = c.pool.Call(ctx, addr, req) })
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
