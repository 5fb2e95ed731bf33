package broker

import (
	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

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

// checkDisk refuses arrivals below [Options.MinFree]. What is moving goes on down to
// a quarter of that, so that a disk filled with held messages can drain.
func (b *Broker) checkDisk(from origin) error {
	if from == moving {
		return b.disk.Check(b.opts.MinFree / 4)
	}
	return b.disk.Check(b.opts.MinFree)
}
