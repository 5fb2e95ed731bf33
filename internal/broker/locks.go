package broker

import (
	"cmp"
	"maps"
	"sync"
	"time"
)

const (
	lockTime = time.Minute
	maxLocks = 200_000
)

// locks gives each queue to one orderly consumer of a group at a time. A lock
// outlives its holder's connection, as the holder may still be consuming.
type locks struct {
	mu   sync.Mutex
	held map[lockKey]lock
}

type lockKey struct {
	group string
	queue messageQueue
}

type lock struct {
	client string
	until  time.Duration // uptime
}

func (l *locks) take(key lockKey, client string, now time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	current, ok := l.held[key]
	if ok && current.client != client && now < current.until || !ok && len(l.held) >= maxLocks {
		return false
	}
	if l.held == nil {
		l.held = map[lockKey]lock{}
	}
	l.held[key] = lock{client, now + lockTime}
	return true
}

func (l *locks) release(key lockKey, client string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[key].client == client {
		delete(l.held, key)
	}
}

func (l *locks) expire(now time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.held, func(_ lockKey, held lock) bool { return now >= held.until })
}

type lockRequest struct {
	Group  string         `json:"consumerGroup"`
	Client string         `json:"clientId"`
	Queues []messageQueue `json:"mqSet"`
}

func parseLockRequest(r *request) (body lockRequest, err error) {
	if err := decodeBody(r, &body); err != nil {
		return body, err
	}
	return body, cmp.Or(checkGroupName(body.Group), checkClientID(body.Client))
}

// lockQueues serves LOCK_BATCH_MQ (41), which takes or renews what it can.
func (b *Broker) lockQueues(r *request) error {
	body, err := parseLockRequest(r)
	if err != nil {
		return err
	}
	granted := []messageQueue{}
	for _, q := range body.Queues {
		if len(q.Topic)+len(q.Broker) <= 2*maxGroupName &&
			b.locks.take(lockKey{body.Group, q}, body.Client, b.opts.wall.Uptime()) {
			granted = append(granted, q)
		}
	}
	return okJSON(r, struct {
		Granted []messageQueue `json:"lockOKMQSet"`
	}{granted})
}

// unlockQueues serves UNLOCK_BATCH_MQ (42).
func (b *Broker) unlockQueues(r *request) error {
	body, err := parseLockRequest(r)
	if err != nil {
		return err
	}
	for _, q := range body.Queues {
		b.locks.release(lockKey{body.Group, q}, body.Client)
	}
	return r.ok()
}
