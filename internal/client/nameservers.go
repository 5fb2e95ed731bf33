package client

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire"
)

// NameServers fails over between name servers. It prefers the one that answered last.
type NameServers struct {
	Addrs []string
	Call  func(ctx context.Context, addr string, req *codec.Command) (*codec.Command, error)
	// Timeout is for each name server.
	Timeout time.Duration
	// Switched, if set, hears of a change of the preferred one.
	Switched func(from, to string)

	preferred atomic.Int64
}

// Current returns the address of the one that answered last.
func (n *NameServers) Current() string { return n.Addrs[n.preferred.Load()] }

// Ask puts a request to one name server after another, until one answers. To say that it
// is busy or not ready is no answer.
func (n *NameServers) Ask(ctx context.Context, req *codec.Command) (reply *codec.Command, err error) {
	first := int(n.preferred.Load())
	for i := range n.Addrs {
		at := (first + i) % len(n.Addrs)
		reply, err = n.askOne(ctx, n.Addrs[at], req)
		if err != nil {
			continue
		}
		if i > 0 && n.preferred.CompareAndSwap(int64(first), int64(at)) && n.Switched != nil {
			n.Switched(n.Addrs[first], n.Addrs[at])
		}
		return reply, nil
	}
	return nil, fmt.Errorf("no name server answers: %w", err)
}

func (n *NameServers) askOne(ctx context.Context, addr string, req *codec.Command) (*codec.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, n.Timeout)
	defer cancel()
	reply, err := n.Call(ctx, addr, req)
	if err == nil && compat.IsBusy(reply) {
		return nil, fmt.Errorf("%s gave %s: %.200s", addr, wire.DescribeCode(reply.Code), reply.Remark)
	}
	return reply, err
}
