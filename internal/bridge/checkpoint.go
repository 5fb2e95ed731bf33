package bridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

const formatVersion = 1

// checkpoint is all that a bridge stores. Its size follows the number of queues, never
// that of messages. Every later release reads it, so a field's meaning cannot change
// without a new formatVersion.
type checkpoint struct {
	Version int `json:"version"`
	// ID is in every copy that this bridge makes.
	ID     string   `json:"id"`
	From   end      `json:"from"`
	To     end      `json:"to"`
	Topics []Rename `json:"topics"`
	Groups []Rename `json:"groups"`
	Sinks  []*sink  `json:"sinks"`
}

// end is what is stored of an endpoint, which is nothing secret.
type end struct {
	NameServers []string `json:"name_servers"`
	Namespace   string   `json:"namespace,omitempty"`
}

func endOf(e client.Endpoint) end { return end{e.NameServers, e.Namespace} }

// Queue is a queue of either side. Its topic is named as on the wire.
type Queue = wire.Queue

// sink is a target queue, and the lanes that are copied to it.
type sink struct {
	Target Queue `json:"target"`
	// Start is where the queue ended when the bridge began.
	Start int64 `json:"start"`
	// Ours ends the run, from Start, that holds nothing but this bridge's copies.
	Ours int64 `json:"ours"`
	// Seen is where copies may begin that the lanes have not yet recorded.
	Seen int64 `json:"seen"`
	// Unconfirmed counts the latest copies, if the target has not said that it flushed or replicated them.
	Unconfirmed int64   `json:"unconfirmed,omitempty"`
	Lanes       []*lane `json:"lanes"`

	// The rest is for a run. turn allows one request at a time, and guards what follows it.
	turn    sync.Mutex
	sure    bool      // the queue is known to hold what the lanes have recorded, and lane.found
	end     int64     // where the queue was last known to end
	checked time.Time // and when
}

// lane is a source queue.
type lane struct {
	Source Queue `json:"source"`
	// Start is the first offset to copy, and Next the first that has not been dealt with.
	Start int64 `json:"start"`
	Next  int64 `json:"next"`
	// Stored is the store time of the message before Next, or 0. It shows that the queue is still the same one.
	Stored int64 `json:"stored,omitempty"`
	Marks  marks `json:"marks,omitempty"`
	// Opposite has the ids of the bridges that were found to write to this queue from the target.
	Opposite []string `json:"opposite,omitempty"`
	Expired  loss     `json:"expired,omitzero"`
	Refused  loss     `json:"refused,omitzero"`

	sink *sink // the one that lists it

	// The rest is for a run.
	found     map[int64]int64 // where the target has copies from Next on; under sink.turn
	sourceEnd int64
	stalled   bool
}

// loss counts messages that were not copied. They lie among the offsets from First up to End.
type loss struct {
	Count int64 `json:"count"`
	First int64 `json:"first"`
	End   int64 `json:"end"`
}

// add counts only the offsets that are new to it: a lane may be rewound, and pass them again.
func (l *loss) add(first, end int64) {
	first = max(first, l.End)
	if first >= end {
		return
	}
	if l.Count == 0 {
		l.First = first
	}
	l.Count += end - first
	l.End = end
}

func (c *checkpoint) lanes() (all []*lane) {
	for _, s := range c.Sinks {
		all = append(all, s.Lanes...)
	}
	return all
}

// lanesOf returns those of one source topic.
func (c *checkpoint) lanesOf(topic string) []*lane {
	return slices.DeleteFunc(c.lanes(), func(l *lane) bool { return l.Source.Topic != topic })
}

func (c *checkpoint) laneOf(source Queue) *lane {
	for _, s := range c.Sinks {
		for _, l := range s.Lanes {
			if l.Source == source {
				return l
			}
		}
	}
	return nil
}

func (c *checkpoint) sinkOf(target Queue) *sink {
	for _, s := range c.Sinks {
		if s.Target == target {
			return s
		}
	}
	return nil
}

var errNewerFormat = errors.New("it was written by a newer tminus")

func parseCheckpoint(data []byte) (*checkpoint, error) {
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, err
	} else if head.Version > formatVersion {
		return nil, fmt.Errorf("%w, in format %d, and this one reads up to %d",
			errNewerFormat, head.Version, formatVersion)
	}
	c := &checkpoint{}
	if err := json.Unmarshal(data, c); err != nil {
		return nil, err
	}
	if c.Version < 1 || !isID(c.ID) || len(c.From.NameServers) == 0 || len(c.To.NameServers) == 0 ||
		len(c.Topics) == 0 {
		return nil, errors.New("its version, id, ends or topics are missing")
	}
	for _, s := range c.Sinks {
		if s == nil || s.Start < 0 || s.Ours < s.Start || s.Seen < s.Start {
			return nil, errors.New("a target queue's offsets are out of order")
		}
		for _, l := range s.Lanes {
			if l == nil || l.Start < 0 || l.Next < l.Start || !l.Marks.ascend(l.Next) {
				return nil, fmt.Errorf("the offsets of what is copied to %s are out of order", s.Target)
			}
			l.sink = s
		}
	}
	return c, nil
}
