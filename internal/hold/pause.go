package hold

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

const (
	pausedKey = "paused"
	maxPaused = 1000
	// pausePoll is how soon a replica hears of a pause that another has made.
	pausePoll = 250 * time.Millisecond
)

// ErrTooManyPaused is wrapped by the error for one pause too many.
var ErrTooManyPaused = fmt.Errorf("%d topics are paused, which is the limit; resume some", maxPaused)

// pauses is the stored list of paused topics, as the schedulers have it.
type pauses struct {
	reading sync.Mutex               // keeps an older reading from replacing a newer
	topics  atomic.Pointer[[]string] // sorted, and never changed in place
}

func parsePaused(stored []byte) (topics []string, err error) {
	if len(stored) > 0 {
		err = json.Unmarshal(stored, &topics)
	}
	return topics, err
}

// Paused returns the paused topics, sorted.
func (s *Schedule) Paused() []string { return *s.pauses.topics.Load() }

// IsPaused reports whether a topic is among [Schedule.Paused].
func (s *Schedule) IsPaused(topic string) bool {
	_, found := slices.BinarySearch(s.Paused(), topic)
	return found
}

// SetPaused stops or resumes the releases of a topic, on every replica and across restarts.
// It reports whether that is a change. The topic's sends are still accepted. A release that is in
// flight is not stopped: it arrives, or it waits again and may be marked as sent.
func (s *Schedule) SetPaused(ctx context.Context, topic string, paused bool) (changed bool, err error) {
	err = delay.Update(ctx, s.Meta, pausedKey, func(old []byte) ([]byte, error) {
		topics, err := parsePaused(old)
		i, found := slices.BinarySearch(topics, topic)
		changed = found != paused
		switch {
		case err != nil, !changed:
			return old, err
		case found:
			return json.Marshal(slices.Delete(topics, i, i+1))
		case len(topics) >= maxPaused:
			return nil, fmt.Errorf("cannot pause %s: %w", topic, ErrTooManyPaused)
		default:
			return json.Marshal(slices.Insert(topics, i, topic))
		}
	})
	if err == nil {
		err = s.readPaused(ctx)
	}
	if err == nil && paused && s.isShared() {
		<-s.Clock.After(2 * pausePoll) // so that it holds on every replica that is well
	}
	return changed, err
}

func (s *Schedule) isShared() bool {
	_, shared := s.Shards[0].(delay.Rota)
	return shared
}

func (s *Schedule) readPaused(ctx context.Context) error {
	s.pauses.reading.Lock()
	defer s.pauses.reading.Unlock()
	stored, err := s.Meta.Load(ctx, pausedKey)
	var topics []string
	if err == nil {
		topics, err = parsePaused(stored)
	}
	if err != nil {
		return fmt.Errorf("read the paused topics: %w", err)
	}
	if old := s.pauses.topics.Swap(&topics); old == nil || slices.Equal(topics, *old) {
		return nil // the first reading comes before the schedulers
	}
	for _, sch := range s.schedulers {
		sch.SetPaused(topics)
	}
	return nil
}

func (s *Schedule) followPauses(ctx context.Context) {
	for s.Clock.Sleep(ctx, pausePoll) == nil {
		_ = s.readPaused(ctx) // the schedulers report an outage
	}
}
