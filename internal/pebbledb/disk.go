package pebbledb

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay"
)

// diskInterval is short enough that a floor cannot be written through between two looks.
const diskInterval = 50 * time.Millisecond

// Disk keeps Pebble from a full disk, on which it ends the process.
type Disk struct {
	FS    vfs.FS
	Dir   string
	Clock delay.Clock

	mu    sync.Mutex
	next  time.Duration // uptime
	usage vfs.DiskUsage
	err   error
}

// Check returns [delay.ErrFull] while less than floor is free.
func (d *Disk) Check(floor uint64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refresh()
	switch {
	case errors.Is(d.err, vfs.ErrUnsupported): // in memory
	case d.err != nil:
		return fmt.Errorf("read the free disk space: %w", d.err)
	case d.usage.AvailBytes < floor:
		return fmt.Errorf("%w: its disk has %d MiB free, and the floor is %d MiB; free some space",
			delay.ErrFull, d.usage.AvailBytes>>20, floor>>20)
	}
	return nil
}

// Fullness returns the share of the disk above floor that is in use, from 0 to 1. It is 0 if that is not known.
func (d *Disk) Fullness(floor uint64) float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refresh()
	switch {
	case d.err != nil:
		return 0
	case d.usage.AvailBytes <= floor:
		return 1
	}
	used := float64(d.usage.UsedBytes)
	return used / (used + float64(d.usage.AvailBytes-floor))
}

func (d *Disk) refresh() {
	if now := d.Clock.Uptime(); now >= d.next {
		d.next = now + diskInterval
		d.usage, d.err = d.FS.GetDiskUsage(d.Dir)
	}
}
