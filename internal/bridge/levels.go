package bridge

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

// levelsTopic is where Apache's brokers keep levels and retries. Level n is its queue n-1.
const levelsTopic = "SCHEDULE_TOPIC_XXXX"

// backlog is the part of a level's queue that its broker has yet to deliver.
type backlog struct {
	queue      Queue
	first, end int64
}

func (r *delayReader) readLevels(ctx context.Context, q Queue) error {
	settings, err := r.from.Settings(ctx, q)
	if err != nil {
		return err
	}
	table := r.opts.Levels
	if table == nil {
		table = settings.Levels
	}
	backlogs, count, err := r.backlogs(ctx, q, max(len(table), len(delay.DefaultLevels())))
	if err != nil || count == 0 {
		return err
	}
	unread := fmt.Sprintf("%s has %d level(s) and retries pending, of any topic, that cannot be read", q.Broker, count)
	switch {
	case table == nil:
		r.gap("%s: it does not tell its messageDelayLevel; give that with --from-levels", unread)
		return nil
	case settings.LevelsInDoubt && r.opts.Levels == nil: // a wrong table would make them early
		r.gap("%s: its settings were updated since it started; if it still runs the levels that it reports, "+
			"pass --from-levels '%s'", unread, table)
		return nil
	}
	if open, err := r.openLevels(ctx, backlogs[0], len(table)); err != nil {
		return err
	} else if !open {
		r.gap("%s until %s is declared as a topic; finish does that, as does timers --open-levels", unread, levelsTopic)
		return nil
	}
	v, err := r.from.vitals(ctx, q)
	if err != nil {
		return err
	}
	for _, b := range backlogs {
		if err := r.readLevel(ctx, b, table, v); err != nil {
			return err
		}
	}
	return nil
}

func (r *delayReader) readLevel(ctx context.Context, b backlog, table delay.Levels, v vitals) error {
	level := int(b.queue.ID) + 1
	return r.scan(ctx, b.queue, b.first, b.end, func(m *message) error {
		due := m.StoreTime + table.Duration(level).Milliseconds()
		w := newWaiting(m, b.queue.Broker, KindLevel, due)
		if isRetry(w.Topic) {
			w.Kind = KindRetry
		}
		w.level = level
		w.firesAt = v.earliest(due)
		return r.visit(ctx, w)
	})
}

// backlogs returns those that are not empty, and their total length.
func (r *delayReader) backlogs(ctx context.Context, q Queue, levels int) (all []backlog, count int64, err error) {
	reply, err := r.from.ask(ctx, q, codec.NewRequest(wire.GetDelayOffsets), "a request for its progress in the levels")
	if err != nil {
		return nil, 0, err
	}
	if unlisted, _ := reply.Fields.Int64(wire.FieldUnlisted); unlisted > 0 {
		r.gap("the embedded broker has %d retries pending, of any topic, that cannot be read; "+
			"keep it until they are due, which is 2h at most with the default levels", unlisted)
	}
	delivered, err := parseDelayOffsets(reply.Body)
	if err != nil {
		return nil, 0, r.from.failed(fmt.Errorf("broker %s: %w", q.Broker, err))
	}
	for level := range delivered {
		levels = max(levels, level)
	}
	for id := range int32(levels) {
		b := backlog{queue: Queue{Topic: levelsTopic, Broker: q.Broker, ID: id}}
		if b.first, b.end, err = r.from.bounds(ctx, b.queue, 0); err != nil {
			return nil, 0, err
		}
		b.first = max(b.first, delivered[int(id)+1])
		if b.first < b.end {
			all = append(all, b)
			count += b.end - b.first
		}
	}
	return all, count, nil
}

var offsetTable = regexp.MustCompile(`"offsetTable"\s*:\s*\{([^{}]*)\}`)

// parseDelayOffsets returns the next offset to deliver, by level. The body is not JSON: its keys may be bare numbers.
func parseDelayOffsets(body []byte) (map[int]int64, error) {
	table := offsetTable.FindSubmatch(body)
	if table == nil {
		return nil, fmt.Errorf("its progress in the levels, %.80q, has no offsetTable", body)
	}
	offsets := map[int]int64{}
	for item := range strings.FieldsFuncSeq(string(table[1]), func(c rune) bool { return c == ',' }) {
		key, value, _ := strings.Cut(item, ":")
		if strings.TrimSpace(item) == "" {
			continue
		}
		level, levelErr := strconv.Atoi(strings.Trim(key, "\" \t\r\n"))
		offset, offsetErr := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		if levelErr != nil || offsetErr != nil || level < 1 || level > delay.MaxLevels {
			return nil, fmt.Errorf("its progress in the levels has %.80q, which is not a level from 1 to %d "+
				"and an offset", item, delay.MaxLevels)
		}
		offsets[level] = offset
	}
	return offsets, nil
}

// openLevels reports whether the broker serves pulls of its levels. If that is allowed, it makes it do so.
func (r *delayReader) openLevels(ctx context.Context, b backlog, levels int) (bool, error) {
	isOpen := func() (bool, error) {
		_, err := r.from.pull(ctx, b.queue, b.first, 0)
		if refusal := refusalOf(err); refusal != nil && refusal.Code == codec.TopicNotExist {
			return false, nil
		}
		return err == nil, err
	}
	if open, err := isOpen(); open || err != nil || !r.opts.OpenLevels {
		return open, err
	}
	r.log.Info("declaring a read-only topic at the source, to read its levels", "topic", levelsTopic,
		"broker", b.queue.Broker)
	declare := wire.CreateTopic(levelsTopic, compat.TemplateTopic, int32(levels))
	declare.Fields.Set("perm", strconv.Itoa(codec.PermRead))
	if _, err := r.from.ask(ctx, b.queue, declare, "a request to declare topic "+levelsTopic); err != nil {
		return false, err
	}
	for began := time.Now(); ; { // 4.5.1 answers before it acts
		if open, err := isOpen(); open || err != nil || time.Since(began) > dispatchTime {
			return open, err
		}
		if err := client.Sleep(ctx, pollPeriod); err != nil {
			return false, err
		}
	}
}
