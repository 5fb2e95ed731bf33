package pebblestore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay"
)

// diskInterval is short enough that the floor cannot be written through between two looks.
const diskInterval = 100 * time.Millisecond

type diskWatch struct {
	mu   sync.Mutex
	next time.Duration // uptime
	err  error
}

// Writable returns [delay.ErrFull] while the disk is below [Options.MinFree]. Only
// Add is refused then: releases go on, and make room.
func (s *Store) Writable(context.Context) error {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	now := s.opts.Clock.Uptime()
	if now < s.disk.next {
		return s.disk.err
	}
	s.disk.next, s.disk.err = now+diskInterval, nil
	switch usage, err := s.opts.FS.GetDiskUsage(s.dir); {
	case errors.Is(err, vfs.ErrUnsupported): // in memory
	case err != nil:
		s.disk.err = fmt.Errorf("read the free disk space: %w", err)
	case usage.AvailBytes < s.opts.MinFree:
		s.disk.err = fmt.Errorf("%w: its disk has %d MiB free, and the floor is %d MiB; free some space",
			delay.ErrFull, usage.AvailBytes>>20, s.opts.MinFree>>20)
	}
	return s.disk.err
}
