package storage

// Extent returns the log offsets in use. They count bytes, so Max - Min is the log's size.
func (s *Store) Extent() Bounds {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Bounds{s.floor, s.counters.logEnd}
}

// Oldest returns the store time of the oldest message, if there is any.
func (s *Store) Oldest() (storeTime int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, q := range s.queues {
		if q.Min < q.Max && (!ok || q.oldest.storeTime < storeTime) {
			storeTime = q.oldest.storeTime
			ok = true
		}
	}
	return storeTime, ok
}

// cut is the new start of one queue.
type cut struct {
	id     Queue
	was    Bounds
	min    int64
	oldest entry // the one at min, unless that is was.Max
	last   entry // otherwise, the one before
}

// Trim drops the messages that were stored before a time or lie below a log
// offset, consumed or not, and returns how many. Undecided transactions are not
// in the log, and stay.
func (s *Store) Trim(before, below int64) (dropped int64, err error) {
	s.admin.Lock()
	defer s.admin.Unlock()
	kept := func(e entry) bool { return e.storeTime >= before && e.logOffset >= below }

	var cuts []cut
	s.mu.Lock()
	for id, q := range s.queues {
		if q.Min < q.Max && !kept(q.oldest) {
			cuts = append(cuts, cut{id: id, was: q.Bounds})
		}
	}
	s.mu.Unlock()
	for i := range cuts {
		c := &cuts[i]
		if c.min, c.oldest, err = s.bisect(c.id, c.was, kept); err != nil {
			return 0, err
		}
		if c.min == c.was.Max {
			if c.last, err = s.entry(c.id, c.min-1); err != nil {
				return 0, err
			}
		}
	}

	err = s.writeAndWait(func(commit *Commit) error {
		for _, c := range cuts {
			dropped += s.apply(commit, c)
		}
		s.raiseFloor(commit)
		return nil
	})
	return dropped, err
}

// apply needs s.mu.
func (s *Store) apply(commit *Commit, c cut) (dropped int64) {
	q := s.queues[c.id]
	if c.min == c.was.Max && c.min < q.next {
		// It has grown since it was searched, so the entry after the cut is not at hand.
		c.min = c.was.Max - 1
		c.oldest = c.last
	}
	if c.min <= q.Min {
		return 0
	}
	commit.batch.RemoveRange(entryKey(nil, c.id, q.Min), entryKey(nil, c.id, c.min))
	commit.batch.Put(queueKey(nil, minPrefix, c.id), appendInt64(nil, c.min))
	dropped = c.min - q.Min
	q.Min = c.min
	q.oldest = c.oldest
	return dropped
}

// raiseFloor drops the log up to the first record that a queue holds. It needs s.mu.
func (s *Store) raiseFloor(c *Commit) {
	floor := s.counters.logEnd
	for _, q := range s.queues {
		if q.Min < q.next {
			floor = min(floor, q.oldest.logOffset)
		}
	}
	if floor <= s.floor {
		return
	}
	c.batch.RemoveRange(offsetKey(nil, logPrefix, s.floor), offsetKey(nil, logPrefix, floor))
	if from, to := s.floor>>segmentBits, floor>>segmentBits; from < to {
		c.batch.RemoveRange(segmentKey(nil, from), segmentKey(nil, to))
	}
	c.batch.Put([]byte{floorKey}, appendInt64(nil, floor))
	s.floor = floor
}
