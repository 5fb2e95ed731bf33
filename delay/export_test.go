package delay

// Skip uses up all but n ids of the current block.
func (s *IDs) Skip(n uint64) { s.next = s.end - n }

// KnownLanes returns how many lanes the scheduler remembers.
func (s *Scheduler) KnownLanes() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue.lanes)
}
