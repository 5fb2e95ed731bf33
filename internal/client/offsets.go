package client

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire"
)

// MinOffset returns the first offset that a queue still has.
func (c *Client) MinOffset(ctx context.Context, q wire.Queue) (int64, error) {
	offset, _, err := c.offset(ctx, q, wire.AboutQueue(wire.GetMinOffset, q))
	return offset, err
}

// MaxOffset returns the offset that a queue will give out next.
func (c *Client) MaxOffset(ctx context.Context, q wire.Queue) (int64, error) {
	offset, _, err := c.offset(ctx, q, wire.AboutQueue(codec.GetMaxOffset, q))
	return offset, err
}

// Committed returns where a group would go on in a queue. found is false if the broker leaves that
// to the consumer.
func (c *Client) Committed(ctx context.Context, group string, q wire.Queue) (offset int64, found bool, err error) {
	return c.offset(ctx, q, wire.QueryOffset(group, q))
}

func (c *Client) offset(ctx context.Context, q wire.Queue, req *codec.Command) (offset int64, found bool, err error) {
	reply, err := c.Call(ctx, q, req)
	if err != nil {
		return 0, false, err
	}
	offset, found, err = ReadOffset(q, req, reply)
	return offset, found, c.explain(err)
}

// ReadOffset reads the reply to a request for one of a queue's offsets.
func ReadOffset(q wire.Queue, req, reply *codec.Command) (offset int64, found bool, err error) {
	switch {
	case reply.Code == codec.QueryNotFound && req.Code == codec.QueryConsumerOffset:
		return 0, false, nil
	case reply.Code != codec.Success:
		return 0, false, &Refusal{What: "a request for an offset in " + q.String(), Reply: reply}
	}
	offset, err = reply.Fields.Int64("offset")
	return max(offset, 0), err == nil, err // a queue that was never written to may begin at -1
}

// Commit sets a group's offset. It then reads it back, since 5.x may answer 0 and ignore the request.
func (c *Client) Commit(ctx context.Context, group string, q wire.Queue, offset int64) error {
	update := wire.UpdateOffset(group, q, offset)
	reply, err := c.Call(ctx, q, update)
	if err == nil && reply.Code == wire.NoGroup { // 5.x wants it created, which a pull does if that is allowed
		if _, err := c.Call(ctx, q, wire.PullRequest{Group: group, Queue: q, Offset: offset}.Command()); err != nil {
			return err
		}
		reply, err = c.Call(ctx, q, update)
	}
	if err != nil {
		return err
	}
	what := fmt.Sprintf("the offset of group %s in %s", group, q)
	if reply.Code != codec.Success {
		return c.Refused(what, reply)
	}
	stored, found, err := c.Committed(ctx, group, q)
	if err == nil && (!found || stored != offset) {
		return c.explain(fmt.Errorf("%s was set to %d, and reads as %d; stop its consumers, and try again",
			what, offset, stored))
	}
	return err
}

// Members returns the ids of a group's consumers that are connected to a queue's broker.
func (c *Client) Members(ctx context.Context, group string, q wire.Queue) ([]string, error) {
	req := wire.ListMembers(group, q.Broker)
	req.Fields.Set(wire.FieldEveryProtocol, "true")
	reply, err := c.Call(ctx, q, req)
	if err != nil {
		return nil, err
	}
	members, err := ReadMembers(group, reply)
	return members, c.explain(err)
}

// ReadMembers reads the reply to [wire.ListMembers].
func ReadMembers(group string, reply *codec.Command) ([]string, error) {
	switch {
	case reply.Code == codec.SystemError && !compat.IsACLRefusal(reply) && !compat.IsBusy(reply):
		return nil, nil // this is how brokers say "none"
	case reply.Code != codec.Success:
		return nil, &Refusal{What: "a request for the consumers of group " + group, Reply: reply}
	}
	var members wire.Members
	if err := json.Unmarshal(reply.Body, &members); err != nil {
		return nil, fmt.Errorf("the consumers of group %s: %w", group, err)
	}
	return members.IDs, nil
}
