package redisstore

import (
	"context"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/timers"
)

// Timers is for tminus's own server.
func (s *shard) Timers() timers.Store { return timerStore{s} }

type timerStore struct{ *shard }

func (t timerStore) Read(ctx context.Context, keys []timers.Key) ([][]byte, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	replies := make([]*redis.SliceCmd, len(keys))
	if err := t.pipeline(ctx, func(pipe redis.Pipeliner) {
		for i, key := range keys {
			replies[i] = pipe.HMGet(ctx, t.key(timersOf(key).part()), string(key[:]))
		}
	}); err != nil {
		return nil, err
	}
	records := make([][]byte, len(keys))
	for i, reply := range replies {
		records[i] = []byte(texts(reply)[0])
	}
	return records, nil
}

func (t timerStore) Write(ctx context.Context, w *timers.Write) (bool, error) {
	p := t.newPlan()
	p.adds = w.Grows()
	p.receipt = w.Receipt
	for _, swap := range w.Swaps {
		p.swapTimer(swap)
	}
	for _, e := range w.Events {
		p.events.Add(e)
	}
	if w.Remove != nil {
		found, err := t.read(ctx, []delay.ID{w.Remove.ID})
		if err != nil {
			return false, err
		}
		r := &found[0]
		if now := r.entry(); !r.isWhole() || !timers.Unchanged(w.Remove, &now) {
			return false, nil
		}
		p.expect(r)
		p.land(r.ID)
		p.remove(&r.Entry)
	}
	messages, ids := firstOfEach(w.Add, messageID)
	var found []record
	if w.Receipt.Name != "" { // only then can an id be held already
		var err error
		if found, err = t.read(ctx, ids); err != nil {
			return false, err
		}
	}
	p.addAbsent(messages, found)
	if !p.adds {
		return wasWritten(t.write(ctx, p))
	}
	written := false
	err := t.addIfFit(ctx, messages, func() (err error) {
		written, err = wasWritten(t.write(ctx, p))
		return err
	})
	return written, err
}

func (p *plan) swapTimer(swap timers.Swap) {
	field := string(swap.Key[:])
	h := p.hash(timersOf(swap.Key))
	h.checks = append(h.checks, field)
	h.heads = append(h.heads, string(swap.Old))
	if len(swap.New) == 0 {
		h.drops = append(h.drops, field)
	} else {
		h.puts = append(h.puts, field, swap.New)
	}
	if swap.NewExpiry != 0 {
		p.expiring = append(p.expiring, swap.NewExpiry, field)
	} else if swap.OldExpiry != 0 {
		p.notExpiring = append(p.notExpiring, field)
	}
}

// ending is a named message that leaves by a delivery, an edit or a handover.
type ending struct {
	message delay.Entry
	how     history.Kind
}

func (p *plan) endTimer(m *delay.Entry, how history.Kind) {
	if m.Timer != "" {
		p.endings = append(p.endings, ending{message: *m, how: how})
	}
}

// planEndings reads the records of the names that a plan ends, and adds their changes to it.
func (s *shard) planEndings(ctx context.Context, p *plan) error {
	keys := make([]timers.Key, len(p.endings))
	for i, e := range p.endings {
		keys[i] = timers.NameKey(e.message.Lane.Topic, e.message.Timer)
	}
	records, err := timerStore{s}.Read(ctx, keys)
	for i, stored := range records {
		p.swapTimer(timers.End(stored, &p.endings[i].message, p.endings[i].how, p.events.Now))
	}
	return err
}

func (t timerStore) Expired(ctx context.Context, now int64, most int) (expired []timers.Expiry, err error) {
	var members *redis.ZSliceCmd
	if err := t.pipeline(ctx, func(pipe redis.Pipeliner) {
		members = pipe.ZRangeByScoreWithScores(ctx, t.key("expiries"),
			&redis.ZRangeBy{Min: "1", Max: strconv.FormatInt(now, 10), Count: int64(most)})
	}); err != nil {
		return nil, err
	}
	for _, member := range members.Val() {
		if key, _ := member.Member.(string); len(key) == len(timers.Key{}) {
			expired = append(expired, timers.Expiry{Key: timers.Key([]byte(key)), At: int64(member.Score)})
		}
	}
	return expired, nil
}
