package remoting

import (
	"fmt"
	"syscall"

	"github.com/tminus-mq/tminus/codec"
)

// largeFrame is the size from which a frame is gathered outside the Go heap.
const largeFrame = 1 << 20

// inbound is the start of a frame whose rest is yet to come. gnet's own inbound
// buffer stays empty.
//
// A large frame gets a mapping of its full size. That costs memory only as it fills,
// is never copied to grow, and goes back to the system at once: so what the budget
// counts is what the process holds, however many peers stop half-way.
type inbound struct {
	data   []byte
	mapped bool
}

func (in *inbound) size() int { return len(in.data) }

func (in *inbound) cost() int {
	if in.mapped {
		return len(in.data)
	}
	return cap(in.data)
}

func (in *inbound) free() {
	if in.mapped {
		_ = syscall.Munmap(in.data[:cap(in.data)]) // it fails only for what was never mapped
	}
	*in = inbound{}
}

// keep stores the start of a frame of the given size, or of unknown size if that is 0.
func (in *inbound) keep(start []byte, size int) error {
	switch {
	case size >= largeFrame:
		mapping, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE,
			syscall.MAP_ANON|syscall.MAP_PRIVATE)
		if err != nil {
			return fmt.Errorf("%w: no memory for a frame of %d: %w", ErrOverBudget, size, err)
		}
		*in = inbound{data: append(mapping[:0], start...), mapped: true}
	case len(start) == len(in.data): // it is there already, as no frame was completed
	case cap(in.data) > smallShare/2:
		in.data = append([]byte(nil), start...)
	default:
		in.data = append(in.data[:0], start...)
	}
	return nil
}

// receive hands over every whole frame of a read as one run.
func (c *Conn) receive(data []byte) {
	defer c.account()
	in := &c.inbound
	c.active = true
	if in.mapped {
		n := min(len(data), cap(in.data)-len(in.data))
		in.data, data = append(in.data, data[:n]...), data[n:]
		if len(in.data) < cap(in.data) {
			return
		}
		c.handOver(in.data)
		in.free()
	} else if len(in.data) > 0 {
		in.data = append(in.data, data...)
		data = in.data
	}

	whole, next, err := wholeFrames(data, c.engine.opts.MaxFrame)
	c.handOver(data[:whole:whole])
	if err == nil && !c.closed {
		err = in.keep(data[whole:], next)
	}
	if err != nil {
		c.Close(err)
	} else if next > queuedFrame && c.wanted == 0 && !c.accepted() && !c.closed {
		c.seekRoom(next)
	}
}

func (c *Conn) handOver(run []byte) {
	if len(run) == 0 || c.closed || c.failed.Load() {
		return
	}
	defer c.Recover()
	c.progressed = true
	c.heard = true
	c.wanted = 0
	c.handler.OnFrames(c, run)
}

// wholeFrames returns how much of data is complete frames, and the size of the next
// or what is wrong with it.
func wholeFrames(data []byte, limit int) (whole, next int, err error) {
	for {
		next, err = codec.FrameSize(data[whole:], limit)
		if next == 0 || next > len(data)-whole {
			return whole, next, err
		}
		whole += next
	}
}
