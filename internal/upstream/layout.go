package upstream

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

// Layout is where a topic's queues are: its route, with what a static topic adds to that.
type Layout struct {
	*codec.Route
	// homes has the broker of each logical queue, if the topic is static. Sends to such a
	// topic name logical queues, and the route's counts of queues say nothing about those.
	homes map[int32]string
}

// bareKey is a number as a JSON key, which name servers write for old clients.
var bareKey = regexp.MustCompile(`([{,])(-?\d+):`)

func newLayout(route *codec.Route) (*Layout, error) {
	body, err := route.Rewrite(true, func(string, int64) (string, error) { return "", nil })
	if err != nil || !bytes.Contains(body, []byte(`"currIdMap"`)) {
		return &Layout{Route: route}, err
	}
	var static struct {
		Mappings map[string]struct {
			Epoch  int64           `json:"epoch"`
			Queues map[int32]int32 `json:"currIdMap"`
		} `json:"topicQueueMappingByBroker"`
	}
	if err := json.Unmarshal(bareKey.ReplaceAll(body, []byte(`$1"$2":`)), &static); err != nil {
		return nil, fmt.Errorf("the queues of a static topic: %w", err)
	}

	// While a queue is being moved two brokers claim it, and the newer mapping is right.
	homes := map[int32]string{}
	for broker, mapping := range static.Mappings {
		for queue := range mapping.Queues {
			other, claimed := homes[queue]
			if !claimed || static.Mappings[other].Epoch < mapping.Epoch {
				homes[queue] = broker
			}
		}
	}
	return &Layout{Route: route, homes: homes}, nil
}

// IsStatic reports whether the topic's queues are logical ones, which can move between brokers.
func (r *Layout) IsStatic() bool { return r.homes != nil }

// Home returns the broker that has a static topic's queue, or "".
func (r *Layout) Home(queue int32) string { return r.homes[queue] }

// logicalOn returns the queues of a static topic that are on a broker, in order.
func (r *Layout) logicalOn(broker string) (queues []int32) {
	for queue, home := range r.homes {
		if home == broker {
			queues = append(queues, queue)
		}
	}
	slices.Sort(queues)
	return queues
}

// QueueFor maps a queue's id to one on the broker that consumers read, and that producers write
// to if there is such a one. An id that qualifies maps to itself. It reports false if none does.
func (r *Layout) QueueFor(broker string, queue int32) (int32, bool) {
	if r.IsStatic() {
		if r.Home(queue) == broker {
			return queue, true
		}
		logical := r.logicalOn(broker)
		if len(logical) == 0 {
			return 0, false
		}
		return logical[int(queue)%len(logical)], true
	}
	q, _ := r.QueuesOn(broker)
	count := q.Read
	if q.Write > 0 {
		count = min(count, q.Write)
	}
	if count <= 0 {
		return 0, false
	}
	return queue % count, true
}
