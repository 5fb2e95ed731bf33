package storage

import (
	"encoding/json"
	"fmt"
	"maps"
)

// MaxGroups bounds the consumer groups of one store.
const MaxGroups = 10_000

// GroupConfig is a consumer group's settings, under the names that mqadmin uses.
type GroupConfig struct {
	Name        string `json:"groupName"`
	Consume     bool   `json:"consumeEnable"`
	FromMin     bool   `json:"consumeFromMinEnable"`
	Broadcast   bool   `json:"consumeBroadcastEnable"`
	Notify      bool   `json:"notifyConsumerIdsChangedEnable"`
	RetryQueues int32  `json:"retryQueueNums"`
	MaxRetries  int32  `json:"retryMaxTimes"`
	// Orderly is for gRPC consumers. Each remoting consumer decides for itself whether it keeps the order.
	Orderly bool `json:"consumeMessageOrderly,omitempty"`
}

// DefaultGroup returns the settings that a group starts with.
func DefaultGroup(name string) GroupConfig {
	return GroupConfig{
		Name: name, Consume: true, FromMin: true, Broadcast: true, Notify: true, RetryQueues: 1, MaxRetries: 16,
	}
}

// SetDefaults is called before an operator's request is read into g, so that what it leaves out takes its default.
func (g *GroupConfig) SetDefaults() { *g = DefaultGroup("") }

func (s *Store) loadGroups() error {
	return s.db.Each(groupPrefix, func(name, value []byte) error {
		var g GroupConfig
		err := json.Unmarshal(value, &g)
		g.Name = string(name) // JSON keeps only UTF-8
		s.groups[g.Name] = g
		return err
	})
}

// Group looks a group up.
func (s *Store) Group(name string) (GroupConfig, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, ok := s.groups[name]
	return g, ok
}

// Groups returns them all.
func (s *Store) Groups() map[string]GroupConfig {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.groups)
}

// CreateGroup gives a group the default settings, unless it has some, and returns them.
func (s *Store) CreateGroup(name string) (g GroupConfig, err error) {
	_, err = s.write(func(c *Commit) error {
		var ok bool
		if g, ok = s.groups[name]; ok {
			return nil
		}
		g = DefaultGroup(name)
		return s.putGroup(c, g)
	})
	return g, err
}

// PutGroup creates a group or changes its settings.
func (s *Store) PutGroup(g GroupConfig) (*Commit, error) {
	return s.write(func(c *Commit) error { return s.putGroup(c, g) })
}

func (s *Store) putGroup(c *Commit, g GroupConfig) error {
	if _, ok := s.groups[g.Name]; !ok && len(s.groups) >= MaxGroups {
		return fmt.Errorf("%w: group %q would be one more than %d; remove some with mqadmin deleteSubGroup",
			ErrLimit, g.Name, MaxGroups)
	}
	s.groups[g.Name] = g
	setJSON(c, nameKey(groupPrefix, g.Name), g)
	return nil
}

// DeleteGroup removes a group's settings, and its offsets if asked.
func (s *Store) DeleteGroup(name string, offsets bool) (*Commit, error) {
	return s.write(func(c *Commit) error {
		delete(s.groups, name)
		c.batch.Remove(nameKey(groupPrefix, name))
		if offsets {
			for q := range s.offsets.dropGroup(name) {
				c.batch.Remove(groupOffsetKey(q, name))
			}
		}
		return nil
	})
}
