package delay

import (
	"cmp"
	"log/slog"
	"sync"
)

// Outage is shared by the schedulers of a store's shards, so that a failure of the store is logged once.
type Outage struct {
	// Logger defaults to that of the scheduler that finds out.
	Logger *slog.Logger

	mu      sync.Mutex
	failing map[*Scheduler]bool
}

// note logs when the first shard fails, and when the last has recovered.
func (o *Outage) note(s *Scheduler, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err != nil && len(o.failing) == 0:
		o.failing = map[*Scheduler]bool{s: true}
		cmp.Or(o.Logger, s.cfg.Logger).Error("the store is failing; releases wait for it", "error", err)
	case err != nil:
		o.failing[s] = true
	case o.failing[s]:
		delete(o.failing, s)
		if len(o.failing) == 0 {
			cmp.Or(o.Logger, s.cfg.Logger).Info("the store is working again")
		}
	}
}
