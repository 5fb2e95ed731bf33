package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	getMinOffset  codec.Code = 31
	groupNotExist codec.Code = 26

	// dispatchTime is allowed for a message that a broker has acknowledged to show in its queue.
	dispatchTime = 3 * time.Second
)

func queueRequest(code codec.Code, q Queue, fields ...codec.Pair) *codec.Command {
	return codec.NewRequest(code, append(fields, pair("topic", q.Topic), codec.Int("queueId", q.ID), pair("bname", q.Broker))...)
}

func (s *side) offset(ctx context.Context, code codec.Code, q Queue, fields ...codec.Pair) (int64, error) {
	reply, err := s.call(ctx, q, queueRequest(code, q, fields...))
	if err != nil {
		return 0, err
	} else if reply.Code != codec.Success {
		return 0, s.refusal("a request for an offset in "+q.String(), reply)
	}
	offset, err := reply.Fields.Int64("offset")
	if err != nil {
		return 0, s.failed(err)
	}
	return max(offset, 0), nil // a queue that was never written to may begin at -1
}

// bounds returns the first offset that a queue still has, and the next that it will
// give out. It allows the broker a moment to show a queue that is expected to be longer.
func (s *side) bounds(ctx context.Context, q Queue, expected int64) (first, end int64, err error) {
	if first, err = s.offset(ctx, getMinOffset, q); err != nil {
		return 0, 0, err
	}
	for began := time.Now(); err == nil; err = sleep(ctx, pollPeriod) {
		if end, err = s.offset(ctx, codec.GetMaxOffset, q); err != nil || end >= expected || time.Since(began) > dispatchTime {
			break
		}
	}
	return min(first, end), end, err
}

// committed returns where the group would go on in a queue, unless the broker leaves that to the consumer.
func (s *side) committed(ctx context.Context, group string, q Queue) (offset int64, ok bool, err error) {
	offset, err = s.offset(ctx, codec.QueryConsumerOffset, q, pair("consumerGroup", group))
	if code, refused := refusalOf(err); refused && code == codec.QueryNotFound {
		return 0, false, nil
	}
	return offset, err == nil, err
}

// commit sets a group's offset, and reads it back: 5.x may answer 0 and ignore the request.
func (s *side) commit(ctx context.Context, group string, q Queue, offset int64) error {
	update := queueRequest(codec.UpdateConsumerOffset, q, pair("consumerGroup", group), codec.Int("commitOffset", offset))
	reply, err := s.call(ctx, q, update)
	if err == nil && reply.Code == groupNotExist { // 5.x wants it created, which a pull does if that is allowed
		if _, err = s.call(ctx, q, pullRequest(group, q, offset, 0)); err == nil {
			reply, err = s.call(ctx, q, update)
		}
	}
	if err != nil {
		return err
	} else if reply.Code != codec.Success {
		return s.refusal(fmt.Sprintf("the offset of group %s in %s", group, q), reply)
	}
	stored, ok, err := s.committed(ctx, group, q)
	if err == nil && (!ok || stored != offset) {
		err = s.failed(fmt.Errorf("the offset of group %s in %s was set to %d, and reads as %d; stop its consumers, and try again", group, q, offset, stored))
	}
	return err
}

// members returns the group's consumers that are connected to a queue's broker.
func (s *side) members(ctx context.Context, group string, q Queue) ([]string, error) {
	reply, err := s.call(ctx, q, codec.NewRequest(codec.GetConsumerList, pair("consumerGroup", group), pair("bname", q.Broker)))
	switch {
	case err != nil:
		return nil, err
	case reply.Code == codec.SystemError && !compat.IsACLRefusal(reply) && !compat.IsBusy(reply): // how brokers say "none"
		return nil, nil
	case reply.Code != codec.Success:
		return nil, s.refusal("a request for the consumers of group "+group, reply)
	}
	var body struct {
		IDs []string `json:"consumerIdList"`
	}
	if err := json.Unmarshal(reply.Body, &body); err != nil {
		return nil, s.failed(fmt.Errorf("the consumers of group %s: %w", group, err))
	}
	return body.IDs, nil
}

// count returns how many messages a topic holds.
func (s *side) count(ctx context.Context, topic string) (n int64, err error) {
	queues, err := s.queues(ctx, topic, 0)
	for _, q := range queues {
		first, end, err := s.bounds(ctx, q, 0)
		if err != nil {
			return 0, err
		}
		n += end - first
	}
	return n, err
}
