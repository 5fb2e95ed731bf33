package hold

import (
	"context"
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

// encodeActor returns "" while history is off.
func (s *Schedule) encodeActor(by history.Actor) string {
	if s.History.For == 0 {
		return ""
	}
	return by.Encode()
}

// newOrigin is given the message's keys, and an encoded actor.
func newOrigin(e *Envelope, keys []string, by string) string {
	if by == "" {
		return ""
	}
	id, _ := codec.ParseOffsetID(e.ID) // tminus has made it, or checked it
	unique := slices.Index(keys, e.Send.Properties.Get(codec.PropertyUniqueKey))
	return history.Origin{Host: id.Host, Slot: uint8(id.Offset), UniqueKey: unique + 1, By: by}.Encode()
}

// IDsOf returns the TMINUS_ID and the UNIQ_KEY of a message whose payload is not at hand. For one that was
// accepted without history, the first has no address in it, and the second is not known.
func IDsOf(m *delay.Entry) (id, uniqueKey string) {
	origin := history.ParseOrigin(m.Origin)
	if !origin.Host.IsValid() {
		return withoutHost(m.ID), ""
	}
	id = codec.OffsetID{Host: origin.Host, Offset: int64(m.ID&^0xFF) | int64(origin.Slot)}.String()
	if n := origin.UniqueKey; n > 0 && n <= len(m.Keys) {
		return id, m.Keys[n-1]
	}
	return id, id
}

// Events returns the latest stored events of the messages with an id of any kind, at most that many from
// each shard. It reports whether there may be older ones. Those of one message are in order.
func (s *Schedule) Events(ctx context.Context, id, topic string, most int) (all []history.Event, more bool, err error) {
	if s.History.For == 0 {
		return nil, false, nil
	}
	if held, err := ParseID(id); err == nil {
		q := history.Query{ID: held, Topic: topic}
		if all, more, err = s.search(ctx, s.ShardOf(held), q, most); err != nil || len(all) > 0 {
			return all, more, err
		}
	}
	found := make([][]history.Event, len(s.Shards))
	cut := make([]bool, len(s.Shards))
	err = InParallel(ctx, len(s.Shards), func(ctx context.Context, shard int) (err error) {
		found[shard], cut[shard], err = s.search(ctx, shard, history.Query{Key: id, Topic: topic}, most)
		return err
	})
	return slices.Concat(found...), slices.Contains(cut, true), err
}

// search is [history.Search], with the times on the real clock.
func (s *Schedule) search(ctx context.Context, shard int, q history.Query, most int) ([]history.Event, bool, error) {
	events, more, err := history.Search(ctx, s.Histories[shard], q, most)
	offset := s.Clock.offset.Load()
	for i := range events {
		e := &events[i]
		e.At -= offset
		e.Message = s.onRealClock(e.Message)
		if e.NewDue != 0 {
			e.NewDue -= offset
		}
	}
	return events, more, err
}

// lastDelivery returns the event for a message's latest delivery, or [delay.ErrNotFound].
func (s *Schedule) lastDelivery(ctx context.Context, id delay.ID) (history.Event, error) {
	if s.History.For == 0 {
		return history.Event{}, delay.ErrNotFound
	}
	events, _, err := s.search(ctx, s.ShardOf(id), history.Query{ID: id}, endSearch)
	if err != nil {
		return history.Event{}, err
	}
	for _, e := range slices.Backward(events) {
		if e.Kind == history.Delivered && e.Delivery.Broker != "" {
			return e, nil
		}
	}
	return history.Event{}, delay.ErrNotFound
}
