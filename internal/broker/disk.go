package broker

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

// diskInterval is short enough that a floor cannot be written through between two looks.
const diskInterval = 50 * time.Millisecond

// origin tells whether a message is new to the disk.
type origin bool

const (
	arriving origin = false
	// moving is a message that was accepted earlier, and leaves another store.
	moving origin = true
)

// originOf recognises the proxy's releases. A client that forwards one passes for
// it too, which gains it only the lower floor.
func originOf(r *codec.Record) origin { return r.Properties.Get(compat.PropertyID) != "" }

// diskWatch keeps Pebble from a full disk, on which it ends the process.
type diskWatch struct {
	mu    sync.Mutex
	next  time.Duration // uptime
	usage vfs.DiskUsage
	err   error
}

// checkDisk refuses arrivals below [Options.MinFree]. What is moving goes on down to
// a quarter of that, so that a disk filled with held messages can drain.
func (b *Broker) checkDisk(from origin) error {
	d, floor := &b.disk, b.opts.MinFree
	if from == moving {
		floor /= 4
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := b.opts.wall.Uptime(); now >= d.next {
		d.next = now + diskInterval
		d.usage, d.err = b.opts.fs.GetDiskUsage(b.opts.Dir)
	}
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
