package bridge

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// DelayCount counts delays that the source has yet to deliver.
type DelayCount struct {
	// Pending are those that only the source has. LastDue is when the last of them is due.
	Pending int64         `json:"pending"`
	LastDue adminapi.Time `json:"last_due,omitempty"`
	// TakenOver are those that the target has too.
	TakenOver int64 `json:"taken_over"`
}

func (c *DelayCount) add(d Delay) {
	if d.TakenOver {
		c.TakenOver++
		return
	}
	c.Pending++
	c.LastDue = max(c.LastDue, d.Due)
}

// TopicDelays counts the delays of one kind in one topic.
type TopicDelays struct {
	Topic string    `json:"topic"`
	Kind  DelayKind `json:"kind"`
	DelayCount
}

// Census is what the source has yet to deliver.
type Census struct {
	DelayCount
	// Unlisted says what could not be counted, and why.
	Unlisted []string `json:"unlisted,omitempty"`
}

func (b *bridge) newDelayReader(opts DelayOptions, visit func(context.Context, *waiting) error) *delayReader {
	return &delayReader{from: b.from, names: b.state.From, opts: opts, log: b.cfg.Logger, visit: visit}
}

// listDelays shows each every live delay, and returns what could not be listed.
func (b *bridge) listDelays(
	ctx context.Context, opts DelayOptions, brokers []Queue, each func(Delay) error,
) (unlisted []string, err error) {
	r := b.newDelayReader(opts, func(_ context.Context, w *waiting) error {
		if w.recalled {
			return nil
		}
		_, w.TakenOver = b.ledger.find(w)
		return each(w.Delay)
	})
	err = r.readAll(ctx, brokers)
	return r.gaps, err
}

// Timers counts what every broker of the source has yet to deliver, by topic and kind. It shows each delay
// to each, if that is set. If cfg names topics or groups, it keeps to those. It needs no checkpoint.
func Timers(
	ctx context.Context, cfg Config, opts DelayOptions, each func(Delay) error,
) (topics []TopicDelays, all Census, err error) {
	b, err := openSource(cfg)
	if err != nil {
		return nil, all, err
	}
	defer b.from.Close()
	brokers, err := b.allBrokers(ctx)
	if err != nil {
		return nil, all, err
	}
	counts := map[TopicDelays]*TopicDelays{}
	all.Unlisted, err = b.listDelays(ctx, opts, brokers, func(d Delay) error {
		if !b.isNamed(d.Topic) {
			return nil
		}
		key := TopicDelays{Topic: d.Topic, Kind: d.Kind}
		if counts[key] == nil {
			counts[key] = new(key)
		}
		counts[key].add(d)
		all.add(d)
		if each == nil {
			return nil
		}
		return each(d)
	})
	for _, count := range counts {
		topics = append(topics, *count)
	}
	slices.SortFunc(topics, func(a, b TopicDelays) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Kind, b.Kind))
	})
	return topics, all, err
}

// openSource returns a bridge without a target. It uses the directory only if that is about the same source.
func openSource(cfg Config) (*bridge, error) {
	state, err := cfg.prepare()
	if err != nil {
		return nil, err
	}
	b := &bridge{cfg: cfg, state: &checkpoint{From: endOf(cfg.From)}, ledger: &ledger{}}
	switch given := cfg.From.NameServers; {
	case state != nil && (len(given) == 0 || overlap(given, state.From.NameServers)):
		b.state = state
		if err := b.reconcileEnd("from", &b.cfg.From, &state.From); err != nil {
			return nil, Misuse{err}
		}
		if b.ledger, err = loadLedger(cfg.Dir, state.ID); err != nil {
			return nil, err
		}
	case len(given) == 0:
		return nil, misuse("name the source with --from, or a bridge's directory with --data-dir")
	}
	b.from = newSide(sourceSide, b.cfg.From, cfg.OwnGroup)
	return b, nil
}

// allBrokers returns a queue of each of the source's brokers. It has a topic if one is known to be there.
func (b *bridge) allBrokers(ctx context.Context) (all []Queue, err error) {
	for _, t := range slices.Concat(b.cfg.Topics, b.state.Topics) {
		queues, err := b.from.queues(ctx, b.state.From.wire(t.From), 0)
		if err != nil {
			return nil, err
		}
		all = append(all, queues...)
	}
	cluster, err := b.from.Brokers(ctx, codec.NewRequest(codec.GetClusterInfo))
	if refusalOf(err) != nil && len(all) > 0 { // the topics' own brokers will do
		return onePerBroker(all), nil
	} else if err != nil {
		return nil, err
	}
	for _, broker := range cluster.Brokers {
		all = append(all, Queue{Broker: broker.Name})
	}
	if len(all) == 0 {
		return nil, b.from.failed(errors.New("its name server knows no broker; check --from"))
	}
	return onePerBroker(all), nil
}

// isNamed reports whether the configuration names a topic or its group, or names nothing.
func (b *bridge) isNamed(topic string) bool {
	if len(b.cfg.Topics)+len(b.cfg.Groups) == 0 {
		return true
	}
	named, from := b.cfg.Topics, b.state.From
	if from.wire(topic) != topic {
		return false
	}
	name, isRetry := strings.CutPrefix(from.bare(topic), compat.RetryPrefix)
	if isRetry {
		named = b.cfg.Groups
	}
	return len(named) > 0 && from.isChosen(named, name)
}
