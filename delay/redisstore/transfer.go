package redisstore

import (
	"context"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

var _ delay.Transferer = (*shard)(nil)

// Transfer is atomic against a claim, since its plan expects the message not to be in flight.
func (s *shard) Transfer(ctx context.Context, seen delay.Entry, t delay.Transfer) error {
	return s.update(ctx, []delay.ID{seen.ID}, func(found []record) (*plan, error) {
		r := &found[0]
		switch {
		case r.isAbsent():
			return nil, delay.ErrNotFound
		case r.damaged:
			return nil, errDamagedRecord
		}
		p := s.newPlan()
		was := r.entry()
		if err := t.Check(&seen, &was, p.events.Now); err != nil {
			return nil, err
		}
		p.expect(r)
		p.events.Transferred(&was, t)
		if t.Kind == delay.HandOver {
			p.remove(&was)
			p.endTimer(&was, history.HandedOver)
			return p, nil
		}
		changed := r.Message
		t.Apply(&changed.Entry)
		p.replace(&was, &changed)
		return p, nil
	})
}
