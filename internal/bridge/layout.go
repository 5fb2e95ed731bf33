package bridge

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tminus-mq/tminus/codec"
)

const readWrite = codec.PermRead | codec.PermWrite

// addition is a source queue that the checkpoint does not have yet, and where it is to go.
type addition struct {
	lane   *lane
	target Queue
	// targetEnd is where that queue ends now.
	targetEnd int64
}

// discover finds a stream's new queues, and creates its topic on the target if need be.
// It leaves the checkpoint alone, and reads only what no lane changes.
func (b *bridge) discover(ctx context.Context, st stream) (added []addition, created bool, err error) {
	sources, err := b.from.queues(ctx, st.from, 0)
	if err != nil {
		return nil, false, err
	}
	known := len(b.state.lanesOf(st.from))
	sources = slices.DeleteFunc(sources, func(q Queue) bool { return b.state.laneOf(q) != nil })
	if known+len(sources) == 0 && !isRetry(st.from) { // a retry topic appears with its group's first consumer
		return nil, false, fmt.Errorf(
			"the source has no topic %s; check its name and --from-namespace, and that its brokers are up", st.from)
	}
	targets, err := b.to.queues(ctx, st.to, readWrite)
	if err != nil || len(sources) == 0 {
		return nil, false, err
	}
	created = len(targets) == 0 && known == 0
	if created {
		if targets, err = b.create(ctx, st.to, len(sources)); err != nil {
			return nil, false, err
		}
	} else if len(targets) == 0 {
		return nil, false, b.to.failed(fmt.Errorf("topic %s has no queue that can be written and read", st.to))
	}
	if err := b.checkEnds(ctx, st, sources, targets); err != nil {
		return nil, false, err
	}
	for i, q := range sources {
		groups := st.groups
		if known > 0 || b.resumed { // a group may have moved already, and then its offsets here say nothing
			groups = nil
		}
		a := addition{target: targets[(known+i)%len(targets)]}
		if a.lane, err = b.newLane(ctx, q, groups); err != nil {
			return nil, false, err
		}
		if a.targetEnd, err = b.to.MaxOffset(ctx, a.target); err != nil {
			return nil, false, err
		}
		added = append(added, a)
	}
	return added, created, nil
}

// newLane starts at the slowest group's offset. A group that has none may need all of the queue.
func (b *bridge) newLane(ctx context.Context, q Queue, groups []Rename) (*lane, error) {
	start, whole := int64(math.MaxInt64), len(groups) == 0
	for _, g := range groups {
		offset, ok, err := b.from.Committed(ctx, b.state.From.wire(g.From), q)
		if err != nil {
			return nil, err
		} else if ok {
			start = min(start, offset)
		}
		whole = whole || !ok
	}
	first, end, err := b.from.bounds(ctx, q, 0)
	if err == nil && start < first {
		b.cfg.Logger.Warn(
			"messages expired at the source before the slowest group consumed them, and before the bridge began",
			"queue", q.String(), "first", start, "count", first-start)
	}
	if whole {
		start = first
	}
	start = min(max(start, first), end)
	return &lane{Source: q, Start: start, Next: start, sourceEnd: end}, err
}

// sinkFor adds the sink if it is new.
func (c *checkpoint) sinkFor(a addition) *sink {
	s := c.sinkOf(a.target)
	if s == nil {
		s = &sink{Target: a.target, Start: a.targetEnd, Ours: a.targetEnd, Seen: a.targetEnd}
		c.Sinks = append(c.Sinks, s)
	}
	return s
}

func (s *sink) add(l *lane) {
	l.sink = s
	s.Lanes = append(s.Lanes, l)
}

// prepare adds a stream's new queues to the checkpoint in memory, and tries on each broker
// what copying will ask of it. Nothing is stored on either side, topics apart.
func (b *bridge) prepare(ctx context.Context, st stream) (created bool, err error) {
	added, created, err := b.discover(ctx, st)
	if err != nil {
		return false, err
	}
	for _, a := range added {
		b.state.sinkFor(a).add(a.lane)
	}
	tried := map[[2]string]bool{}
	for _, l := range b.state.lanesOf(st.from) {
		if l.sourceEnd, err = b.from.MaxOffset(ctx, l.Source); err != nil {
			return false, err
		}
		s := l.sink
		brokers := [2]string{l.Source.Broker, s.Target.Broker}
		if tried[brokers] {
			continue
		}
		tried[brokers] = true
		if _, err := b.from.pull(ctx, l.Source, l.Next, 0); err != nil {
			return false, err
		}
		if _, err := b.to.pull(ctx, s.Target, s.Seen, 0); err != nil {
			return false, err
		}
		if err := b.probe(ctx, s.Target, 1); err != nil {
			return false, err
		}
	}
	if b.resumed {
		return created, nil
	}
	for _, g := range st.groups {
		if err := b.warnIfBehind(ctx, st, b.state.From.wire(g.From)); err != nil {
			return false, err
		}
	}
	return created, nil
}

// warnIfBehind tells of a group that was added after copying had begun beyond it. That is no reason
// to stop copying: it may catch up, or not consume this topic at all.
func (b *bridge) warnIfBehind(ctx context.Context, st stream, group string) error {
	for _, l := range b.state.lanesOf(st.from) {
		offset, ok, err := b.from.Committed(ctx, group, l.Source)
		if err != nil {
			return err
		}
		first, err := b.from.MinOffset(ctx, l.Source)
		if err != nil {
			return err
		} else if max(offset, first) < l.Start {
			b.cfg.Logger.Warn("a group cannot be cut over yet", "error", beforeStart(group, l, offset, ok))
			break
		}
	}
	return nil
}

func (b *bridge) warnNeverRan(group Rename) {
	b.cfg.Logger.Warn("the source has no retry topic for a group, so no remoting consumer of it has run there; "+
		"check its name",
		"group", group.From)
}
