package broker

import (
	"time"
)

// retention drops old messages in steps, since each step leaves tombstones that
// reads have to pass until they are compacted away.
type retention struct {
	b    *Broker
	last time.Duration // uptime at the last step
}

func (r *retention) enforce() {
	b, o := r.b, &r.b.opts
	log, now := b.store.Extent(), o.wall.Uptime()
	var below int64
	if log.Max-log.Min > o.RetainBytes {
		below = log.Max - o.RetainBytes + o.RetainBytes/20
	} else if now-r.last < min(time.Minute, o.RetainFor/10) {
		return
	}
	r.last = now
	switch dropped, err := b.store.Trim(b.now()-o.RetainFor.Milliseconds(), below); {
	case err != nil:
		b.opts.Logger.Warn("old messages could not be dropped", "error", err)
	case dropped > 0 && below > 0:
		b.opts.Logger.Warn("dropped the oldest messages, consumed or not, to stay within --retain-bytes",
			"messages", dropped, "retain_bytes", o.RetainBytes)
	}
}
