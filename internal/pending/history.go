package pending

import (
	"context"
	"slices"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
)

// History returns the latest events of the messages with an id of any kind, oldest first. topic may be "".
func (s *Service) History(ctx context.Context, id, topic string, most int) (adminapi.History, error) {
	answer := adminapi.History{
		Events: []adminapi.Event{}, KeptFor: delay.FormatDuration(s.Schedule.History.For),
		Now: adminapi.Time(s.Schedule.Now().UnixMilli()),
	}
	if s.Schedule.History.For == 0 {
		answer.KeptFor = ""
		return answer, nil
	}

	// The held come first, so that one that leaves meanwhile is found in one place or the other.
	var held []delay.Entry
	ids := map[delay.ID][2]string{}
	for h, err := range s.Messages(ctx, Query{Key: id, Topic: topic}, delay.Position{}, most+1) {
		if err != nil {
			return answer, err
		}
		if len(held) == most {
			answer.More = true
			break
		}
		held = append(held, h.Entry)
		ids[h.ID] = [2]string{h.Envelope.ID, h.Envelope.UniqueKey()}
	}
	stored, more, err := s.Schedule.Events(ctx, id, topic, most)
	if err != nil {
		return answer, err
	}

	events := history.WithAccepted(stored, held)
	answer.More = answer.More || more || len(events) > most
	for _, e := range events[max(len(events)-most, 0):] {
		shown := describe(&e)
		if known, ok := ids[e.Message.ID]; ok {
			shown.ID = known[0]
			shown.UniqueKey = known[1]
		}
		answer.Events = append(answer.Events, shown)
	}
	return answer, nil
}

// Ending returns how the latest message with an id has ended, or nil if that is not known.
func (s *Service) Ending(ctx context.Context, id, topic string) *adminapi.Event {
	const enough = 16
	stored, _, _ := s.Schedule.Events(ctx, id, topic, enough) // the caller has an answer without it
	for _, e := range slices.Backward(history.WithAccepted(stored, nil)) {
		if e.Kind.Ends() {
			return new(describe(&e))
		}
	}
	return nil
}

func describe(e *history.Event) adminapi.Event {
	m := &e.Message
	by := history.ParseActor(e.By)
	shown := adminapi.Event{
		At: adminapi.Time(e.At), Event: e.Kind.String(), Topic: m.Lane.Topic, Timer: m.Timer, Due: adminapi.Time(m.Due),
		Account: by.Account, Protocol: by.Protocol.String(), Note: e.Remark, MaybeSent: m.MaybeSent,
	}
	shown.ID, shown.UniqueKey = hold.IDsOf(m)
	shown.Keys = slices.DeleteFunc(slices.Clone(m.Keys), func(key string) bool {
		return key == shown.ID || key == shown.UniqueKey || key == m.Timer
	})
	if by.Address.IsValid() {
		shown.Address = by.Address.String()
	}
	if e.NewDue != 0 {
		shown.WasDue = shown.Due
		shown.Due = adminapi.Time(e.NewDue)
	}
	if e.Kind == history.Delivered {
		shown.Delivery = &adminapi.Delivery{
			Broker: e.Delivery.Broker, Queue: e.Delivery.Queue, Offset: e.Delivery.QueueOffset, LateMs: e.At - m.Due,
		}
	}
	return shown
}
