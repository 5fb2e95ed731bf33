package redisstore

import (
	"sync"

	"github.com/tminus-mq/tminus/delay"
)

const (
	// forecastSpan is how far past a claim's window the next claim is foreseen, in milliseconds.
	forecastSpan = 100
	maxForecasts = 1024
)

// forecasts has, for each busy lane, the messages that followed its last claim. The next claim reads their
// records in its own round trip, so a lane under steady load waits for Redis once less in each turn.
type forecasts struct {
	mu    sync.Mutex
	lanes map[delay.Lane][]item
}

func (f *forecasts) note(lane delay.Lane, w delay.Window, following []item) {
	// After a window that was full comes a backlog, of which these are only a small part.
	if len(following) == 0 || following[0].Due <= w.Until || following[0].Due-w.Until > forecastSpan {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lanes == nil || len(f.lanes) >= maxForecasts {
		f.lanes = map[delay.Lane][]item{}
	}
	f.lanes[lane] = following
}

// take returns the ids that a claim is likely to get.
func (f *forecasts) take(lane delay.Lane, w delay.Window) (ids []delay.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, it := range f.lanes[lane] {
		if it.Due <= w.Until && len(ids) < w.Messages {
			ids = append(ids, it.ID)
		}
	}
	delete(f.lanes, lane)
	return ids
}
