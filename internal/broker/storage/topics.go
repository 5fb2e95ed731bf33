package storage

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

// TopicID names one life of a topic: created again, it gets another.
type TopicID uint32

// TopicConfig is what an operator can change of a topic.
type TopicConfig struct {
	ReadQueues  int32 `json:"readQueues"`
	WriteQueues int32 `json:"writeQueues"`
	Perm        int32 `json:"perm"`
	// OrderConf is what mqadmin keeps on a name server for an ordered topic.
	OrderConf string `json:"orderConf,omitempty"`
}

// Topic is a topic as it was when looked up.
type Topic struct {
	ID   TopicID `json:"id"`
	Name string  `json:"name"`
	TopicConfig
}

// Queue returns the name of one of the topic's queues.
func (t Topic) Queue(number int32) Queue { return Queue{Topic: t.ID, Number: number} }

func (s *Store) loadTopics() error {
	return s.db.Each(topicPrefix, func(name, value []byte) error {
		var t Topic
		err := json.Unmarshal(value, &t)
		t.Name = string(name) // JSON keeps only UTF-8, and a group's topics may be named in anything
		s.topics[t.Name] = t
		s.live[t.ID] = true
		return err
	})
}

// Topic looks a topic up.
func (s *Store) Topic(name string) (Topic, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, ok := s.topics[name]
	return t, ok
}

// Topics returns them all, by name.
func (s *Store) Topics() []Topic {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.topics))
	s.mu.Unlock()
	slices.SortFunc(all, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// PutTopic creates a topic or changes its settings. Others see that only once it
// is durable, so nothing kept elsewhere can refer to a topic that a crash takes back.
func (s *Store) PutTopic(name string, config TopicConfig) (Topic, error) {
	s.admin.Lock()
	defer s.admin.Unlock()
	t := Topic{Name: name, TopicConfig: config}
	if err := s.writeAndWait(func(c *Commit) error {
		t.ID = s.topics[name].ID
		if t.ID == 0 {
			s.counters.lastTopic++
			t.ID = s.counters.lastTopic
		}
		setJSON(c, nameKey(topicPrefix, name), t)
		return nil
	}); err != nil {
		return Topic{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.topics[name] = t
	s.live[t.ID] = true
	return t, nil
}

// DeleteTopic durably removes a topic, if it exists, with its queues, undecided transactions
// and groups' offsets. Its records leave the log as retention reaches them.
func (s *Store) DeleteTopic(name string) error {
	s.admin.Lock()
	defer s.admin.Unlock()
	return s.writeAndWait(func(c *Commit) error {
		t, ok := s.topics[name]
		if !ok {
			return nil
		}
		delete(s.topics, name)
		delete(s.live, t.ID)
		for id, q := range s.queues {
			if id.Topic == t.ID {
				delete(s.queues, id)
				q.announce()
			}
		}
		s.offsets.dropTopic(t.ID)
		for _, h := range s.halves {
			if h.Topic == t.ID {
				s.dropHalf(c, h.LogOffset)
			}
		}
		c.batch.Remove(nameKey(topicPrefix, name))
		for _, prefix := range []byte{minPrefix, offsetPrefix, entryPrefix} {
			c.batch.RemoveRange(topicKey(nil, prefix, t.ID), topicKey(nil, prefix, t.ID+1))
		}
		return nil
	})
}
