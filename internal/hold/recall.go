package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Recall cancels the held message that a handle names, and returns the id that its
// producer knows it by. Success means that it will not be sent. Otherwise the error is a
// [*policy.Refusal], wraps [delay.ErrTooLate] or [delay.ErrNotFound], or is the store's.
func (s *Service) Recall(
	ctx context.Context, caller auth.Caller, client netip.AddrPort, protocol history.Protocol,
	topic string, handle codec.RecallHandle,
) (string, error) {
	h, err := s.Schedule.Find(ctx, handle.HeldID)
	if err == nil && h.Lane.Topic != topic {
		err = delay.ErrNotFound
	}
	if err == nil {
		err = s.cfg.Cluster.MayRecall(ctx, h.Lane.Broker, h.Lane.Topic, caller.Credentials)
	}
	if err == nil {
		err = s.cancel(ctx, h.ID, actorOf(caller, client, protocol))
	}
	if err != nil {
		return "", fmt.Errorf("recall %.60q on topic %.130q: %w", handle.HeldID, topic, err)
	}
	s.cfg.Logger.Info("recalled a message", "id", h.Envelope.ID, "topic", topic, "access_key", caller.AccessKey)
	return h.Envelope.UniqueKey(), nil
}

// cancel deletes a message for a client. Success means that no broker has it, or will get it.
// A message that may have been sent is deleted too, but the answer is a [*policy.Refusal],
// because clients show nothing of a success but its code.
func (s *Service) cancel(ctx context.Context, id delay.ID, by history.Actor) error {
	edited, err := s.Schedule.Delete(ctx, delay.Entry{ID: id}, by)
	switch {
	case edited.Was.State == delay.UnconfirmedCopy:
		return &policy.Refusal{Code: codec.IllegalOperation, Remark: "too late: the message has been delivered"}
	case err == nil && edited.Was.MaybeSent:
		s.cfg.Logger.Warn("recalled a message that may have been delivered already",
			"id", fmt.Sprintf("%016X", id), "topic", edited.Was.Lane.Topic)
		return &policy.Refusal{Code: codec.IllegalOperation, Remark: "the message is cancelled and will not be " +
			"sent again, but it may have been delivered already: an earlier send of it was not confirmed"}
	}
	return err
}

// View returns a held message as its broker would show it, had it stored it at host. A delivered one
// comes from its broker, for as long as the history knows where it is.
// The error is a [*policy.Refusal], wraps [delay.ErrNotFound], or is the store's.
func (s *Service) View(
	ctx context.Context, caller auth.Caller, id delay.ID, host netip.AddrPort,
) (codec.Record, error) {
	h, err := s.Schedule.Get(ctx, id)
	if errors.Is(err, delay.ErrNotFound) {
		record, err := s.viewDelivered(ctx, caller, id)
		record.LogOffset = int64(id) // so that the client shows the id that it asked for
		record.StoreHost = host
		return record, err
	}
	if err := cmp.Or(err, h.Unreadable); err != nil {
		return codec.Record{}, fmt.Errorf("look up %016X: %w", id, err)
	}
	if err := caller.MayRead(h.Lane.Topic); err != nil {
		return codec.Record{}, err
	}
	if err := s.cfg.Cluster.MayView(ctx, h.Lane.Broker, h.Lane.Topic, caller.Credentials); err != nil {
		return codec.Record{}, err
	}
	send := h.Envelope.Send
	send.Queue = h.Lane.Queue // it may have been moved
	policy.MarkReleased(&send, h.Envelope.ID, h.Lane.Level, h.Due)
	return codec.Record{
		Topic: send.Topic, Queue: send.Queue, QueueOffset: -1, LogOffset: int64(id),
		Flag: send.Flag, SysFlag: send.SysFlag, ReconsumeTimes: send.ReconsumeTimes,
		BornTime: send.BornTime, BornHost: host, StoreTime: h.Accepted, StoreHost: host,
		Properties: send.Properties, Body: send.Body,
	}, nil
}

func (s *Service) viewDelivered(ctx context.Context, caller auth.Caller, id delay.ID) (codec.Record, error) {
	e, err := s.Schedule.lastDelivery(ctx, id)
	if err != nil {
		return codec.Record{}, fmt.Errorf("look up %016X: %w", id, err)
	}
	topic := e.Message.Lane.Topic
	if err := caller.MayRead(topic); err != nil {
		return codec.Record{}, err
	}
	req := wire.AboutTopic(codec.ViewMessage, topic, codec.Int("offset", e.Delivery.LogOffset))
	caller.Sign(req)
	reply, err := s.cfg.Cluster.Call(ctx, e.Delivery.Broker, req)
	if err != nil {
		return codec.Record{}, policy.Unavailable(policy.ReasonUpstream,
			"%016X was delivered to broker %s, which does not answer; try again", id, e.Delivery.Broker)
	}
	if reply.Code != codec.Success {
		return codec.Record{}, policy.Refuse(reply.Code, policy.ReasonUpstream, "%s", reply.Remark)
	}
	// After a fail-over, another message may be at that offset.
	if records, _ := codec.ParseRecords(reply.Body); len(records) == 1 && records[0].Topic == topic {
		if there, _ := ParseID(records[0].Properties.Get(compat.PropertyID)); there.Sequence() == id.Sequence() {
			return records[0], nil
		}
	}
	return codec.Record{}, fmt.Errorf("look up %016X at its broker: %w", id, delay.ErrNotFound)
}
