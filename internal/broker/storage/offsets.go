package storage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// MaxOffsets bounds the pairs of a group and a queue that have an offset.
const MaxOffsets = 1_000_000

type offsetTable struct {
	byGroup map[string]map[Queue]int64
	count   int
}

func (t *offsetTable) set(group string, q Queue, offset int64) {
	offsets := t.byGroup[group]
	if offsets == nil {
		offsets = map[Queue]int64{}
		t.byGroup[strings.Clone(group)] = offsets
	}
	t.count -= len(offsets)
	offsets[q] = offset
	t.count += len(offsets)
}

func (t *offsetTable) dropGroup(group string) map[Queue]int64 {
	dropped := t.byGroup[group]
	delete(t.byGroup, group)
	t.count -= len(dropped)
	return dropped
}

func (t *offsetTable) dropTopic(id TopicID) {
	for group, offsets := range t.byGroup {
		t.count -= len(offsets)
		maps.DeleteFunc(offsets, func(q Queue, _ int64) bool { return q.Topic == id })
		t.count += len(offsets)
		if len(offsets) == 0 {
			delete(t.byGroup, group)
		}
	}
}

func groupOffsetKey(q Queue, group string) []byte {
	return append(queueKey(nil, offsetPrefix, q), group...)
}

func (s *Store) loadOffsets() error {
	return s.db.Each(offsetPrefix, func(key, value []byte) error {
		s.offsets.set(string(key[8:]), readQueue(key), readInt64(value))
		return nil
	})
}

// Offset returns where a group has got to in a queue, if it has ever said.
func (s *Store) Offset(group string, q Queue) (int64, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	offset, ok := s.offsets.byGroup[group][q]
	return offset, ok
}

// SetOffset records where a group has got to. Repeating an offset writes nothing.
func (s *Store) SetOffset(group string, q Queue, offset int64) (*Commit, error) {
	s.mu.Lock()
	was, ok := s.offsets.byGroup[group][q]
	latest := s.latest
	s.mu.Unlock()
	if ok && was == offset {
		return latest, nil // the first write may still be on its way
	}
	return s.write(func(c *Commit) error {
		if _, err := s.queue(q); err != nil {
			return err
		}
		if !ok && s.offsets.count >= MaxOffsets {
			return fmt.Errorf("%w: %d offsets are saved; remove groups with mqadmin deleteSubGroup --removeOffset true",
				ErrLimit, MaxOffsets)
		}
		s.offsets.set(group, q, offset)
		c.batch.Put(groupOffsetKey(q, group), appendInt64(nil, offset))
		return nil
	})
}

// TopicsOf returns the topics in which a group has offsets.
func (s *Store) TopicsOf(group string) []Topic {
	ids := map[TopicID]bool{}
	s.mu.Lock()
	for q := range s.offsets.byGroup[group] {
		ids[q.Topic] = true
	}
	s.mu.Unlock()
	return slices.DeleteFunc(s.Topics(), func(t Topic) bool { return !ids[t.ID] })
}

// GroupsOf returns the groups that have offsets in a topic, in no order.
func (s *Store) GroupsOf(id TopicID) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var groups []string
	for group, offsets := range s.offsets.byGroup {
		for q := range offsets {
			if q.Topic == id {
				groups = append(groups, group)
				break
			}
		}
	}
	return groups
}
