package client

import (
	"context"
	"fmt"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Send returns the reply to a send that its broker has stored. Codes 10 to 12 count as stored.
func (c *Client) Send(ctx context.Context, q wire.Queue, send *codec.Send) (*codec.Command, error) {
	reply, err := c.Call(ctx, q, send.Command())
	if err == nil && !reply.Code.IsStored() {
		return nil, c.Refused("a send to "+q.String(), reply)
	}
	return reply, err
}

// Pull makes one pull.
func (c *Client) Pull(ctx context.Context, p wire.PullRequest) (wire.Pulled, error) {
	reply, err := c.Call(ctx, p.Queue, p.Command())
	if err != nil {
		return wire.Pulled{}, err
	}
	if !wire.IsPulled(reply.Code) {
		return wire.Pulled{}, c.Refused(fmt.Sprintf("a pull from %s by group %s", p.Queue, p.Group), reply)
	}
	pulled, err := wire.ParsePulled(reply)
	if err != nil {
		return wire.Pulled{}, c.explain(fmt.Errorf("%s at offset %d: %w", p.Queue, p.Offset, err))
	}
	return pulled, nil
}
