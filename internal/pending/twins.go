package pending

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
)

// An import that gives a message another queue or broker also gives its id another slot, and so
// perhaps another shard. A store then cannot tell that it holds the message already. This file
// finds such a message, so that an import never holds it twice.

const (
	movesKeyPrefix = "moves/"
	importLockKey  = "import-lock"
	// importLockTime is how long the lock of a process that has died stays in the way.
	importLockTime = 10 * time.Second
	// importWorkTime is how long the lock's owner works, so that it stops before the lock runs out.
	importWorkTime = 8 * time.Second
	importLockPoll = 5 * time.Millisecond
)

// moves lists the changes of slot that imports have made in one topic. It is stored as it is:
// two bytes for each, the slot in the TMINUS_ID and the slot in the store.
type moves []byte

func (m moves) with(from, to uint8) moves {
	if from == to || slices.Contains(m.targets(from), to) {
		return m
	}
	return append(slices.Clip(m), from, to)
}

func (m moves) targets(from uint8) (slots []uint8) {
	for i := 0; i+1 < len(m); i += 2 {
		if m[i] == from {
			slots = append(slots, m[i+1])
		}
	}
	return slots
}

// recordMoves stores the moves that the candidates would make, and returns all of their topics'.
func (s *Service) recordMoves(ctx context.Context, all []candidate) (map[string]moves, error) {
	byTopic := map[string]moves{}
	for _, first := range all {
		topic := first.Topic
		if _, done := byTopic[topic]; done {
			continue
		}
		err := delay.Update(ctx, s.Schedule.Meta, movesKeyPrefix+topic, func(old []byte) ([]byte, error) {
			known := moves(old)
			for i := range all {
				if c := &all[i]; c.Topic == topic {
					known = known.with(c.original.Slot(), c.message.ID.Slot())
				}
			}
			byTopic[topic] = known
			return known, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return byTopic, nil
}

// findHeld looks for each candidate under every id that it may be held by.
func (s *Service) findHeld(ctx context.Context, all []candidate, known map[string]moves) error {
	ids := make([]delay.ID, 0, len(all))
	ends := make([]int, len(all))
	for i := range all {
		ids = all[i].appendIDs(ids, known[all[i].Topic])
		ends[i] = len(ids)
	}
	held, err := s.Schedule.GetAll(ctx, ids)
	if err != nil {
		return err
	}
	start := 0
	for i, end := range ends {
		all[i].compare(ids[start:end], held)
		start = end
	}
	return nil
}

func (c *candidate) appendIDs(ids []delay.ID, known moves) []delay.ID {
	slots := append(known.targets(c.original.Slot()), c.original.Slot(), c.exportedSlot)
	slices.Sort(slots)
	for _, slot := range slices.Compact(slots) {
		ids = append(ids, c.original&^0xFF|delay.ID(slot))
	}
	return ids
}

// compare sets c.held, or objects if another message has the id that the candidate needs.
func (c *candidate) compare(ids []delay.ID, held map[delay.ID]*hold.Held) {
	var clash error
	for _, id := range ids {
		switch h := held[id]; {
		case h == nil:
		case h.Unreadable != nil:
			clash = fmt.Errorf("its id is that of a held message that cannot be read, %s; cancel that one first",
				h.Envelope.ID)
		case id == c.message.ID && h.Envelope.UniqueKey() != c.envelope.UniqueKey():
			clash = idTaken(h.Envelope.ID)
		case id == c.message.ID || strings.EqualFold(h.Envelope.ID, c.ID):
			c.held = true
			c.objection = nil // it needs no queue
			return
		}
	}
	if clash != nil {
		c.objection = clash
	}
}

func idTaken(by string) error {
	return fmt.Errorf("its id is that of another held message, %s; import it when that one has gone", by)
}

// withImportLock runs work while no other import does, on any replica. Two imports that ran
// together could both find a message missing, and add it to different shards.
func (s *Service) withImportLock(ctx context.Context, work func(context.Context) error) error {
	lock, err := s.lockImports(ctx)
	if err != nil {
		return err
	}
	working, cancel := context.WithTimeout(ctx, importWorkTime)
	defer cancel()
	err = work(working)
	_, _ = s.Schedule.Meta.Swap(context.WithoutCancel(ctx), importLockKey, lock, nil) // otherwise it runs out
	return err
}

// lockImports returns the value that it has stored: the time, and a random word.
func (s *Service) lockImports(ctx context.Context) ([]byte, error) {
	for {
		old, err := s.Schedule.Meta.Load(ctx, importLockKey)
		if err != nil {
			return nil, err
		}
		digits, _, _ := strings.Cut(string(old), " ")
		taken, _ := strconv.ParseInt(digits, 10, 64) // 0, and so long ago, if there is no lock
		now := s.Schedule.Now()
		if now.Sub(time.UnixMilli(taken)).Abs() >= importLockTime {
			lock := fmt.Appendf(nil, "%d %s", now.UnixMilli(), rand.Text())
			// A client that leaves must not leave the lock taken, with nobody to give it back.
			swapped, err := s.Schedule.Meta.Swap(context.WithoutCancel(ctx), importLockKey, old, lock)
			if swapped || err != nil {
				return lock, err
			}
		}
		if err := s.Schedule.Clock.Sleep(ctx, importLockPoll); err != nil {
			return nil, err
		}
	}
}
