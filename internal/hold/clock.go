package hold

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

const (
	offsetKey = "clock-offset"
	maxOffset = 100 * 365 * 24 * time.Hour
)

// Clock is the schedule's clock: a real one, plus an offset that only tests move.
// Times that producers name are read on the real clock and shifted by the offset,
// so "in three seconds" keeps its meaning. The offset is stored, because the due
// times in the store include it.
type Clock struct {
	base   delay.Clock
	meta   delay.Meta
	moving sync.Mutex
	offset atomic.Int64 // milliseconds
}

// OpenClock reads the stored offset.
func OpenClock(ctx context.Context, base delay.Clock, meta delay.Meta) (*Clock, error) {
	c := &Clock{base: base, meta: meta}
	stored, err := meta.Load(ctx, offsetKey)
	if err == nil && stored != nil {
		var ms int64
		ms, err = strconv.ParseInt(string(stored), 10, 64)
		c.offset.Store(ms)
	}
	if err != nil {
		return nil, fmt.Errorf("read the test clock: %w", err)
	}
	return c, nil
}

// Real returns the clock without the offset.
func (c *Clock) Real() delay.Clock { return c.base }

// Offset returns how far the clock has been advanced in all.
func (c *Clock) Offset() time.Duration { return time.Duration(c.offset.Load()) * time.Millisecond }

// Now implements [delay.Clock].
func (c *Clock) Now() time.Time { return c.base.Now().Add(c.Offset()) }

// Latest is for [delay.Latest].
func (c *Clock) Latest() time.Time { return delay.Latest(c.base).Add(c.Offset()) }

// Uptime implements [delay.Clock]. It includes the offset, so an advance is time
// passing, and not a step.
func (c *Clock) Uptime() time.Duration { return c.base.Uptime() + c.Offset() }

// After implements [delay.Clock].
func (c *Clock) After(d time.Duration) <-chan time.Time { return c.base.After(d) }

// Sleep waits, unless ctx ends first.
func (c *Clock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-c.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ErrAdvance is wrapped by the error for an advance that is out of range.
var ErrAdvance = fmt.Errorf("the clock moves forward only, and by %s in all at most", delay.FormatDuration(maxOffset))

// Advance moves the clock forward, in whole milliseconds. Schedulers must then be flushed.
func (c *Clock) Advance(ctx context.Context, by time.Duration) error {
	c.moving.Lock()
	defer c.moving.Unlock()
	if by < 0 || by > maxOffset-c.Offset() {
		return fmt.Errorf("cannot advance by %s: %w", by, ErrAdvance)
	}
	ms := c.offset.Load() + (by + time.Millisecond - 1).Milliseconds()
	err := delay.Update(ctx, c.meta, offsetKey,
		func([]byte) ([]byte, error) { return strconv.AppendInt(nil, ms, 10), nil })
	if err != nil {
		return fmt.Errorf("store the test clock: %w", err)
	}
	c.offset.Store(ms)
	return nil
}
