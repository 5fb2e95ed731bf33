package broker

import (
	"slices"
	"sync"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

const (
	// Above outboxPause a connection's requests are left unread. Above outboxLimit
	// it is sent no more requests of the broker's own either.
	outboxPause = 256 << 10
	outboxLimit = 16 << 20

	maxIdleBuffer = 256 << 10
)

// outbox holds a connection's frames until they may be written.
type outbox struct {
	wake chan struct{}

	mu      sync.Mutex
	room    sync.Cond
	ready   []byte
	held    []heldFrames // in the order of their commits
	size    int          // of ready, held, and what is being written
	dropped bool

	flush     chan struct{} // nil while nobody waits for it
	unflushed int           // the bytes to write before flush is closed
}

// heldFrames acknowledge writes that are not yet durable.
type heldFrames struct {
	commit *storage.Commit
	frames []byte
}

func (o *outbox) init() {
	o.wake = make(chan struct{}, 1)
	o.room.L = &o.mu
}

// add queues a frame, to be written once commit is durable.
func (o *outbox) add(cmd *codec.Command, commit *storage.Commit) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.addLocked(cmd, commit)
}

// offer is add for a frame that the client has not asked for.
func (o *outbox) offer(cmd *codec.Command) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.dropped || o.size > outboxLimit {
		return false
	}
	o.addLocked(cmd, nil)
	return true
}

func (o *outbox) addLocked(cmd *codec.Command, commit *storage.Commit) {
	if o.dropped {
		return
	}
	to := &o.ready
	if commit != nil {
		if len(o.held) == 0 || o.held[len(o.held)-1].commit != commit {
			o.held = append(o.held, heldFrames{commit: commit})
		}
		to = &o.held[len(o.held)-1].frames
	}
	before := len(*to)
	*to = cmd.Append(*to)
	o.size += len(*to) - before
	if before == 0 {
		select {
		case o.wake <- struct{}{}:
		default:
		}
	}
}

// awaitRoom returns once the client has read enough of its replies, or false if it has gone.
func (o *outbox) awaitRoom() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.size > outboxPause && !o.dropped {
		o.room.Wait()
	}
	return !o.dropped
}

// flushed returns a channel that is closed once as many bytes as are queued now have been written
// or dropped. One caller at a time may wait for it.
func (o *outbox) flushed() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	flush := make(chan struct{})
	o.flush = flush
	o.unflushed = o.size
	o.announceFlush()
	return flush
}

// announceFlush needs o.mu.
func (o *outbox) announceFlush() {
	if o.flush != nil && (o.unflushed <= 0 || o.dropped) {
		close(o.flush)
		o.flush = nil
	}
}

// discard drops what is queued, and all that follows.
func (o *outbox) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.dropped = true
	o.ready = nil
	o.held = nil
	o.announceFlush()
	o.room.Broadcast()
}

// next takes back the buffer that it last returned, and waits for more to write.
// It returns nil once closed is, and an error if a commit has failed.
func (o *outbox) next(written []byte, closed <-chan struct{}) ([]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.size -= len(written)
	o.unflushed -= len(written)
	o.announceFlush()
	o.room.Broadcast()
	if cap(written) > maxIdleBuffer {
		written = nil
	}
	for {
		durable, err := o.release()
		if err != nil {
			return nil, err
		}
		if frames := o.ready; len(frames) > 0 {
			o.ready = written[:0]
			return frames, nil
		}
		o.mu.Unlock()
		select {
		case <-o.wake:
		case <-durable:
		case <-closed:
			o.mu.Lock()
			return nil, nil
		}
		o.mu.Lock()
	}
}

// release readies the frames whose commits have finished, and returns the next to wait for.
func (o *outbox) release() (<-chan struct{}, error) {
	for len(o.held) > 0 {
		first := o.held[0]
		select {
		case <-first.commit.Done():
		default:
			return first.commit.Done(), nil
		}
		if err := first.commit.Wait(); err != nil {
			return nil, err
		}
		o.ready = append(o.ready, first.frames...)
		o.held = slices.Delete(o.held, 0, 1)
	}
	return nil, nil
}
