package storage

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// maxCommitBytes is how much may wait for the disk before writers wait too.
const maxCommitBytes = 2 << 20

// A Commit is writes that become durable together. Commits finish in order.
// The nil Commit stands for nothing to wait for.
type Commit struct {
	batch pebbledb.Batch
	tails map[*queue]int64 // the new end of each queue that grew
	done  chan struct{}
	err   error
}

// Done is closed once the outcome is known. c must not be nil.
func (c *Commit) Done() <-chan struct{} { return c.done }

// Wait returns nil once the writes are durable.
func (c *Commit) Wait() error {
	if c == nil {
		return nil
	}
	<-c.done
	return c.err
}

func setJSON[T Topic | GroupConfig | Half](c *Commit, key []byte, value T) {
	encoded, _ := json.Marshal(value) // these are plain structs
	c.batch.Put(key, encoded)
}

// write runs change under s.mu, with the open commit. It waits while that is
// full, which is what slows producers down to the pace of the disk. A change
// that fails must have written nothing.
func (s *Store) write(change func(*Commit) error) (*Commit, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && s.open != nil && s.open.batch.Len() >= maxCommitBytes {
		s.room.Wait()
	}
	if s.err != nil {
		return nil, s.err
	}
	if s.open == nil {
		s.open = &Commit{batch: s.db.Begin(0), tails: map[*queue]int64{}, done: make(chan struct{})}
		s.latest = s.open
		select {
		case s.kick <- struct{}{}:
		default:
		}
	}
	if err := change(s.open); err != nil {
		return nil, err
	}
	return s.open, nil
}

// writeAndWait is write for the rare changes that wait for their own sync.
func (s *Store) writeAndWait(change func(*Commit) error) error {
	c, err := s.write(change)
	if err != nil {
		return err
	}
	return c.Wait()
}

// commitLoop syncs one commit while the next fills. It never waits for more.
func (s *Store) commitLoop() {
	defer close(s.stopped)
	var failure error
	for range s.kick {
		s.mu.Lock()
		c := s.open
		s.open = nil
		if !c.batch.Empty() {
			c.batch.Put([]byte{countersKey}, s.counters.append(nil))
		}
		s.room.Broadcast()
		s.mu.Unlock()

		// After a failure, later commits would leave a gap in their queues.
		if failure == nil {
			if err := errors.Join(c.batch.Commit(pebble.Sync), c.batch.Close()); err != nil {
				failure = fmt.Errorf("the broker's store has failed: %w", err)
			}
		}
		s.finish(c, failure)
	}
}

func (s *Store) finish(c *Commit, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.err = err
	if err != nil {
		s.err = err
		s.room.Broadcast()
	} else {
		for q, end := range c.tails {
			q.Max = end
			q.announce()
		}
	}
	c.batch.Batch = nil
	c.tails = nil
	close(c.done)
}
