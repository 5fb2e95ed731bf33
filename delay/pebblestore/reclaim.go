package pebblestore

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

// compactPatience bounds how long Close waits on a disk too full to compact.
const compactPatience = 5 * time.Second

// reclaimer gives the space of delivered messages back at once, which Pebble would do
// only after many more writes. It works while the disk is below its floor, when
// releases into a broker on the same disk depend on that space.
type reclaimer struct {
	mu      sync.Mutex
	drained map[delay.Lane]delay.Position // each lane is empty up to here
	running bool
	worker  sync.WaitGroup
}

func (s *Store) reclaim(drained map[delay.Lane]delay.Position) {
	r := &s.reclaimer
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.drained == nil {
		r.drained = map[delay.Lane]delay.Position{}
	}
	if maps.Copy(r.drained, drained); !r.running {
		r.running = true
		r.worker.Go(s.compactDrained)
	}
}

func (s *Store) compactDrained() {
	for r := &s.reclaimer; ; {
		r.mu.Lock()
		drained := r.drained
		r.drained, r.running = nil, len(drained) > 0
		s.pacer.Urgent.Store(r.running)
		r.mu.Unlock()
		if len(drained) == 0 {
			return
		}
		for lane, head := range drained {
			ctx, cancel := context.WithTimeout(context.Background(), compactPatience)
			err := s.db.Compact(ctx, laneKey(waitingPrefix, lane), messageKey(waitingPrefix, lane, head), false)
			if cancel(); err != nil {
				s.opts.Logger.Warn("cannot give disk space back", "error", err)
				break // the next settlement tries again
			}
		}
	}
}
