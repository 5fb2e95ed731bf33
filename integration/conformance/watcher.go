package conformance

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// A sighting is a message as a consumer first got it.
type sighting struct {
	codec.Record
	queue queue
	at    time.Time
	// repeated is set once it has been seen at another place too.
	repeated bool
}

// The watcher reads the run's queues for all the scenarios, so that each message is pulled once.
type watcher struct {
	*client
	queues  []queue
	reading sync.WaitGroup

	mu      sync.Mutex
	seen    map[string]sighting // by key
	trouble map[queue]error     // of its last pull
}

// watch reads a queue until ctx ends. It and finish are for one goroutine at a time.
func (w *watcher) watch(ctx context.Context, q queue, offset int64) {
	w.queues = append(w.queues, q)
	w.reading.Go(func() {
		for ctx.Err() == nil {
			next, err := w.read(ctx, q, offset)
			w.mu.Lock()
			w.trouble[q] = err
			w.mu.Unlock()
			if next == offset {
				sleep(ctx, pollInterval) // in case the endpoint does not hold pulls
			}
			offset = next
		}
	})
}

// finish waits until the reading has ended, and returns the queues that were watched.
func (w *watcher) finish() []queue {
	w.reading.Wait()
	w.close()
	return w.queues
}

func (w *watcher) read(ctx context.Context, q queue, offset int64) (next int64, err error) {
	// Apache looks for expired pulls every 5 s.
	reply, err := w.callOnce(ctx, q.broker, w.pullRequest(q, offset, everything, time.Second),
		6*time.Second+w.replyTimeout())
	if err != nil {
		return offset, err
	}
	at := time.Now()
	if next, err = reply.Fields.Int64("nextBeginOffset"); err != nil || compat.IsACLRefusal(reply) {
		return offset, errors.New(refusal(reply))
	}
	records, err := codec.ParseRecords(reply.Body)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, record := range records {
		key := keyOf(record)
		if first, again := w.seen[key]; again {
			first.repeated = first.repeated || first.queue != q || first.QueueOffset != record.QueueOffset
			w.seen[key] = first
		} else if strings.HasPrefix(key, w.id) {
			w.seen[key] = sighting{Record: record, queue: q, at: at}
		}
	}
	return next, err
}

func (w *watcher) find(m *message) (sighting, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s, ok := w.seen[m.key]
	return s, ok
}

func (w *watcher) hasSeen(m *message) bool {
	_, found := w.find(m)
	return found
}

// excuse returns why a queue's messages may be going unseen.
func (w *watcher) excuse(q queue) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.trouble[q]; err != nil {
		return " (pulls fail: " + err.Error() + ")"
	}
	return ""
}

func keyOf(r codec.Record) string { return strings.TrimSpace(r.Properties.Get(codec.PropertyKeys)) }
