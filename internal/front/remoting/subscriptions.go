package remoting

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// subscriptionsKey has, as JSON, the subscriptions of the consumers of replicas that have stopped lately.
	subscriptionsKey = "subscriptions"
	// subscriptionLasts is how long a broker remembers a silent consumer. Clients send a heartbeat every 30 s.
	subscriptionLasts = 2 * time.Minute
	// maxSubscriptionBytes bounds that value. A consumer that is left out waits for its next heartbeat.
	maxSubscriptionBytes = 1 << 20
	// subscriptionsCached spares the store one read for each queue of each consumer that has moved.
	subscriptionsCached = 200 * time.Millisecond
	// subscriptionsTimeout keeps a store that is down from holding up a stop, or a pull.
	subscriptionsTimeout = time.Second
)

// subscription has the broker's names for the group and the topic.
type subscription struct {
	Group      string    `json:"group"`
	Topic      string    `json:"topic"`
	Kind       string    `json:"kind"`
	Expression string    `json:"expression"`
	Version    int64     `json:"version"`
	Saved      time.Time `json:"saved"`
}

type groupTopic struct{ group, topic string }

type subscriptions map[groupTopic]subscription

// addHeartbeat adds nothing if the body is malformed.
func (all subscriptions) addHeartbeat(body []byte, now time.Time) {
	beat, err := wire.ParseHeartbeat(body)
	if err != nil {
		return
	}
	for _, c := range beat.Consumers {
		for _, s := range c.Subscriptions {
			version := *cmp.Or(s.Version, new(int64))
			all[groupTopic{c.Group, s.Topic}] = subscription{
				Group: c.Group, Topic: s.Topic, Kind: s.Kind, Expression: s.Expression, Version: version, Saved: now,
			}
		}
	}
}

// parseSubscriptions leaves out what has expired. Nothing depends on a value that cannot be read.
func parseSubscriptions(stored []byte, now time.Time) subscriptions {
	var list []subscription
	_ = json.Unmarshal(stored, &list)
	all := subscriptions{}
	for _, s := range list {
		if now.Sub(s.Saved) < subscriptionLasts {
			all[groupTopic{s.Group, s.Topic}] = s
		}
	}
	return all
}

// encode keeps the shortest ones if there are too many.
func (all subscriptions) encode() ([]byte, error) {
	size := func(s subscription) int { return len(s.Group) + len(s.Topic) + len(s.Kind) + len(s.Expression) + 130 }
	list := slices.SortedFunc(maps.Values(all), func(a, b subscription) int { return size(a) - size(b) })
	total := 0
	for i, s := range list {
		total += size(s)
		if total > maxSubscriptionBytes {
			return json.Marshal(list[:i])
		}
	}
	return json.Marshal(list)
}

// saveSubscriptions stores those of the connected consumers, for the replica that they will reach next.
func (p *Proxy) saveSubscriptions(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, subscriptionsTimeout)
	defer cancel()
	now := time.Now()
	own := subscriptions{}
	for _, heartbeat := range p.lastHeartbeats() {
		own.addHeartbeat(heartbeat.Body(), now)
	}
	if len(own) == 0 {
		return
	}
	err := delay.Update(ctx, p.cfg.Meta, subscriptionsKey, func(stored []byte) ([]byte, error) {
		all := parseSubscriptions(stored, now)
		maps.Copy(all, own)
		return all.encode()
	})
	if err != nil {
		p.cfg.Logger.Warn("cannot save the consumers' subscriptions, so some may pause for up to 30 s", "error", err)
	}
}

func (p *Proxy) lastHeartbeats() (heartbeats []codec.Frame) {
	var mu sync.Mutex
	var asked sync.WaitGroup
	for key := range p.sessions.Range {
		s, _ := key.(*session)
		asked.Add(1)
		s.client.Post(func() {
			defer asked.Done()
			if s.link.hasHeartbeat() {
				mu.Lock()
				heartbeats = append(heartbeats, s.link.heartbeat) // it is replaced, and never edited
				mu.Unlock()
			}
		})
	}
	asked.Wait()
	return heartbeats
}

// savedSubscriptions is the last reading of the stored ones.
type savedSubscriptions struct {
	mu   sync.Mutex
	all  subscriptions
	read time.Time
}

// savedSubscription finds none while the store cannot be read.
func (p *Proxy) savedSubscription(ctx context.Context, group, topic string) (subscription, bool) {
	saved := &p.saved
	saved.mu.Lock()
	defer saved.mu.Unlock()
	if time.Since(saved.read) > subscriptionsCached {
		ctx, cancel := context.WithTimeout(ctx, subscriptionsTimeout)
		defer cancel()
		stored, _ := p.cfg.Meta.Load(ctx, subscriptionsKey)
		saved.read = time.Now()
		saved.all = parseSubscriptions(stored, saved.read)
	}
	s, found := saved.all[groupTopic{group, topic}]
	return s, found
}
