package pebblestore

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

const (
	// reclaimInterval is how often the disk is looked at.
	reclaimInterval = 250 * time.Millisecond
	// reclaimRetry is the pause after a failure.
	reclaimRetry = 10 * time.Second
	// reclaimRoom is the free space that a round needs first, for a new log and a flush. Without it
	// the round could fill the disk, and Pebble would end the process.
	reclaimRoom = 40 << 20
)

// reclaim gives back the space of deleted messages while the disk is below its floor. Pebble would
// do that only after many more writes, and those are refused. It runs until ctx ends.
//
// It keeps the machine's own time, as Pebble does.
func (s *Store) reclaim(ctx context.Context) {
	var (
		clock     = delay.SystemClock()
		sometimes = rate.Sometimes{Interval: time.Minute}
		pause     = reclaimInterval
		again     time.Duration // the uptime of a second round, for blob files too young for the first; or 0
	)
	for {
		select {
		case <-clock.After(pause):
		case <-ctx.Done():
			return
		}
		pause = reclaimInterval
		full := errors.Is(s.disk.Check(s.opts.MinFree), delay.ErrFull)
		urgent := full && s.disk.Check(min(reclaimRoom, s.opts.MinFree/2)) == nil
		s.db.Pacer.Urgent.Store(urgent)
		began := clock.Uptime()
		switch {
		case !urgent:
			continue
		case s.deleted.Swap(false):
			again = began + pebbledb.RewriteAge + 2*time.Second // Pebble counts ages in whole seconds
		case again != 0 && began >= again:
			again = 0
		default:
			continue
		}
		err := s.db.Reclaim(ctx)
		pause = max(pause, clock.Uptime()-began) // half of the time is left to the releases
		if err != nil && ctx.Err() == nil {
			sometimes.Do(func() { s.opts.Logger.Warn("cannot give disk space back", "error", err) })
			s.deleted.Store(true)
			pause = max(pause, reclaimRetry)
		}
	}
}
