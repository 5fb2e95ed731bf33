package delay

// Skip uses up all but n ids of the current block.
func (s *IDs) Skip(n uint64) { s.next = s.end - n }
