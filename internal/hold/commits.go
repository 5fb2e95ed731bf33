package hold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/timers"
)

const (
	cursorsKey = "staging"
	// commitPoll is how often the list of brokers is read, a failed read is repeated, and a cursor is stored.
	commitPoll = time.Second
	// commitWait is how long a pull waits at the broker. It is well within a request's time-out.
	commitWait = 5 * time.Second
)

// cursor is how far a broker's staging topic has been read. Reading a part again does no harm.
type cursor struct {
	Offset int64 `json:"offset"`
	// The record before that offset. If the broker has another there, its log was cut short in a fail-over.
	LogOffset int64 `json:"log_offset"`
	Stored    int64 `json:"stored"`
}

// commits turns the committed halves into held messages. The replica that leads the first shard does that.
type commits struct {
	s       *Service
	changed chan struct{} // the list of brokers has grown
}

// cursors has one for each broker that has ever been given a half.
func (c *commits) cursors(ctx context.Context) (map[string]cursor, error) {
	stored, err := c.s.cfg.Meta.Load(ctx, cursorsKey)
	if err != nil {
		return nil, err
	}
	return parseCursors(stored)
}

func parseCursors(stored []byte) (map[string]cursor, error) {
	all := map[string]cursor{}
	if len(stored) == 0 {
		return all, nil
	}
	return all, json.Unmarshal(stored, &all)
}

// update stores a broker's cursor. With nil it keeps the one that is there.
func (c *commits) update(ctx context.Context, broker string, at *cursor) (added bool, err error) {
	err = delay.Update(ctx, c.s.cfg.Meta, cursorsKey, func(old []byte) ([]byte, error) {
		all, err := parseCursors(old)
		if err != nil {
			return nil, err
		}
		kept, known := all[broker]
		added = !known
		if at != nil {
			kept = *at
		}
		all[broker] = kept
		return json.Marshal(all)
	})
	return added, err
}

// watch has a broker's commits read from now on, by whichever replica leads.
func (c *commits) watch(ctx context.Context, broker string) error {
	added, err := c.update(ctx, broker, nil)
	if added {
		select {
		case c.changed <- struct{}{}:
		default:
		}
	}
	return err
}

// follow runs a reader for each broker while this replica leads.
func (c *commits) follow(ctx context.Context) {
	var readers sync.WaitGroup
	defer readers.Wait()
	running := map[string]context.CancelFunc{}
	for ctx.Err() == nil {
		var all map[string]cursor
		var err error
		if c.s.Schedule.schedulers[0].Stats().Leading {
			all, err = c.cursors(ctx) // the schedulers report an outage
		}
		for broker, stop := range running {
			if _, wanted := all[broker]; !wanted && err == nil {
				stop()
				delete(running, broker)
			}
		}
		for broker, at := range all {
			if running[broker] == nil {
				reading, stop := context.WithCancel(ctx)
				running[broker] = stop
				readers.Go(func() { (&commitReader{commits: c, broker: broker, at: at}).run(reading) })
			}
		}
		select {
		case <-c.s.cfg.Clock.After(commitPoll):
		case <-c.changed:
		case <-ctx.Done():
		}
	}
}

// flush returns once every commit that the brokers have now has taken effect.
func (c *commits) flush(ctx context.Context) error {
	all, err := c.cursors(ctx)
	for broker, at := range all {
		r := commitReader{commits: c, broker: broker, at: at}
		for more := true; more && err == nil; {
			more, err = r.read(ctx, 0)
		}
	}
	return err
}

// commitReader reads the staging topic of one broker.
type commitReader struct {
	*commits
	broker string
	at     cursor
	conn   *client.Conn // over which the cursor is known to be right
	// ahead says that it goes on past a commit that cannot be stored. Its cursor is never kept.
	ahead bool
}

func (r *commitReader) run(ctx context.Context) {
	clock := r.s.cfg.Clock
	saved := r.at
	savedAt := clock.Uptime()
	failing := false
	for {
		_, err := r.read(ctx, commitWait)
		if err == nil && r.at != saved && clock.Uptime()-savedAt >= commitPoll {
			_, err = r.update(ctx, r.broker, &r.at)
			saved = r.at
			savedAt = clock.Uptime()
		}
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			r.s.cfg.Logger.Warn("cannot take over committed transactions; they wait at their broker",
				"broker", r.broker, "error", err)
		case err == nil && failing:
			r.s.cfg.Logger.Info("taking over committed transactions again", "broker", r.broker)
		}
		failing = err != nil
		if failing {
			r.readAhead(ctx)
			_ = clock.Sleep(ctx, commitPoll) // a stop ends the next read
		}
	}
}

// readAhead keeps a shard that is full or down from holding up the commits of others, and the cancels.
func (r *commitReader) readAhead(ctx context.Context) {
	reader := *r
	reader.ahead = true
	for more := true; more; {
		more, _ = reader.read(ctx, 0) // r has reported a failure
	}
}

// read makes one pull, and reports whether there may be more.
func (r *commitReader) read(ctx context.Context, wait time.Duration) (more bool, err error) {
	offset := r.at.Offset
	checking := r.conn == nil && offset > 0
	if checking {
		offset--
		wait = 0
	}
	pulled, conn, err := r.s.cfg.Cluster.ReadStaging(ctx, r.broker, offset, wait)
	if err != nil {
		return false, err
	}
	if !checking && offset > 0 && conn != r.conn { // another master, or another run of it
		r.conn = nil
		return true, nil
	}
	r.conn = conn
	records, err := codec.ParseRecords(pulled.Records)
	if err != nil {
		return false, err
	}
	if pulled.Next < offset || checking && (len(records) == 0 || cursorAfter(&records[0]) != r.at) {
		r.at = cursor{}
		return true, nil
	}

	if err := InParallel(ctx, len(records), func(ctx context.Context, i int) error {
		if isKept(&records[i]) {
			return nil
		}
		if err := r.s.Commit(ctx, r.broker, records[i].Body); !r.ahead {
			return err
		}
		return nil
	}); err != nil {
		return false, err
	}
	if len(records) > 0 {
		r.at = cursorAfter(&records[len(records)-1])
	}
	r.at.Offset = pulled.Next
	return pulled.Next > offset, nil
}

func cursorAfter(record *codec.Record) cursor {
	return cursor{Offset: record.QueueOffset + 1, LogOffset: record.LogOffset, Stored: record.StoreTime}
}

// Commit takes the step of a half, once. It passes over whatever else is in the topic, such as the halves of
// another schedule. A newer version comes with a newer store, so it cannot be a half of this one.
func (s *Service) Commit(ctx context.Context, broker string, body []byte) error {
	h, err := openStaged(body, broker)
	if errors.Is(err, errNotStaged) || errors.Is(err, delay.ErrNewerFormat) {
		return nil
	}
	step := &h.step
	id := step.Message.ID
	answer, err := s.Schedule.tableOf(id).Commit(ctx, timers.HalfKey(id, body), step)
	if err != nil {
		return fmt.Errorf("store %s: %w", h.envelope.ID, err)
	}
	s.countStep(step, answer)
	if answer.IsTooLate() {
		s.cfg.Logger.Warn("a cancel in a transaction was committed too late",
			"topic", step.Message.Lane.Topic, "timer", step.Message.Timer)
	}
	return nil
}
