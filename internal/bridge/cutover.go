package bridge

import (
	"context"
	"fmt"
	"slices"

	"github.com/tminus-mq/tminus/internal/wire"
)

// CutoverOptions are the settings of [Cutover] alone.
type CutoverOptions struct {
	// DryRun changes nothing, and lets the group be running.
	DryRun bool
	// WouldRefuse, if set, is told in a dry run of each side on which the group is running.
	WouldRefuse func(why error)
	// Rewind disregards the offsets that the group has on the target.
	Rewind bool
	// Opposite is the directory of the bridge that runs the other way, if there is one.
	// It tells which of the target's own messages the group has consumed as copies.
	Opposite string
}

// Placement is where a group goes on in one target queue.
type Placement struct {
	Group string `json:"group"`
	Queue
	Offset int64 `json:"offset"`
	// Waiting is the messages from there to the end. Repeats of those are copies of what the group has consumed.
	Waiting int64 `json:"waiting"`
	Repeats int64 `json:"repeats"`
}

// cutover is the move of one group.
type cutover struct {
	*bridge
	opts               CutoverOptions
	oldGroup, newGroup string          // on the wire
	consumed           map[Queue]int64 // its offsets at the source
	opposite           *checkpoint
}

// Cutover gives the one group in cfg its offsets on the target: in each queue, that of the
// first message that it is not known to have consumed. Nothing is written until all are
// worked out, and it is safe to repeat. If cfg names topics, the others are left alone.
func Cutover(ctx context.Context, cfg Config, opts CutoverOptions) ([]Placement, error) {
	if len(cfg.Groups) != 1 {
		return nil, misuse("name the one group that is to move with --group; %d are named", len(cfg.Groups))
	}
	b, err := openStarted(cfg)
	if err != nil {
		return nil, err
	}
	defer b.close()
	group, _ := find(b.state.Groups, b.state.From.bare(cfg.Groups[0].From))
	c := &cutover{
		bridge: b, opts: opts, oldGroup: b.state.From.wire(group.From), newGroup: b.state.To.wire(group.To),
		consumed: map[Queue]int64{},
	}
	if err := c.loadOpposite(ctx); err != nil {
		return nil, err
	}
	sources, targets, err := c.queues(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(sources, func(q Queue) bool { return isRetry(q.Topic) }) {
		b.warnNeverRan(group)
	}
	for _, err := range []error{
		checkStopped(ctx, b.from, c.oldGroup, sources), checkStopped(ctx, b.to, c.newGroup, targets),
	} {
		if err != nil && !opts.DryRun {
			return nil, err
		} else if err != nil && opts.WouldRefuse != nil {
			opts.WouldRefuse(err)
		}
	}
	if err := c.readOffsets(ctx, sources); err != nil {
		return nil, err
	}
	placements := make([]Placement, len(targets))
	for i, q := range targets {
		if placements[i], err = c.place(ctx, q); err != nil {
			return nil, err
		}
	}
	for i := 0; i < len(placements) && !opts.DryRun; i++ {
		if err := b.to.Commit(ctx, c.newGroup, placements[i].Queue, placements[i].Offset); err != nil {
			return nil, fmt.Errorf("%d of %d offsets are set, so repeat the cutover before the group starts: %w",
				i, len(placements), err)
		}
	}
	return placements, nil
}

// queues returns those that the group reads on each side. That includes target queues that
// nothing is copied to: without an offset, a consumer may start at their end.
func (c *cutover) queues(ctx context.Context) (sources, targets []Queue, err error) {
	if sources, err = c.sources(ctx); err != nil {
		return nil, nil, err
	}
	for _, st := range c.chosen() {
		more, err := c.to.queues(ctx, st.to, 0)
		if err != nil {
			return nil, nil, err
		}
		targets = append(targets, more...)
	}
	for _, l := range c.state.lanes() {
		if slices.Contains(sources, l.Source) {
			targets = append(targets, l.sink.Target)
		}
	}
	slices.SortFunc(targets, wire.CompareQueues)
	return sources, slices.Compact(targets), nil
}

// sources returns the chosen streams' queues: those that the source shows now, and those whose broker is down.
func (b *bridge) sources(ctx context.Context) (all []Queue, err error) {
	for _, st := range b.chosen() {
		queues, err := b.from.queues(ctx, st.from, 0)
		if err != nil {
			return nil, err
		}
		all = append(all, queues...)
		for _, l := range b.state.lanesOf(st.from) {
			all = append(all, l.Source)
		}
	}
	slices.SortFunc(all, wire.CompareQueues)
	return slices.Compact(all), nil
}

func checkStopped(ctx context.Context, s *side, group string, queues []Queue) error {
	for _, q := range onePerBroker(queues) {
		if members, err := s.Members(ctx, group, q); err != nil {
			return err
		} else if len(members) > 0 {
			return fmt.Errorf("group %s has %d consumer(s) on the %s, such as %.100q; stop them all first",
				group, len(members), s.name, members[0])
		}
	}
	return nil
}

// readOffsets also waits for the run to pass them: what it copied later would be consumed again.
func (c *cutover) readOffsets(ctx context.Context, sources []Queue) error {
	for _, q := range sources {
		offset, ok, err := c.from.Committed(ctx, c.oldGroup, q)
		if err != nil {
			return err
		}
		first, end, err := c.from.bounds(ctx, q, 0)
		if err != nil {
			return err
		}
		if l := c.state.laneOf(q); l != nil && max(offset, first) < l.Start {
			return beforeStart(c.oldGroup, l, offset, ok)
		}
		if ok { // otherwise all that is copied from it counts as unconsumed
			c.consumed[q] = min(offset, end)
		}
	}
	behind, err := c.awaitCopies(ctx, c.consumed)
	if behind != nil {
		return fmt.Errorf("group %s is at offset %d in %s, which has not been copied that far; "+
			"let tminus bridge run catch up, and try again", c.oldGroup, c.consumed[*behind], behind)
	}
	return err
}

// beforeStart is the error of a group that needs messages from before a lane's start.
func beforeStart(group string, l *lane, offset int64, hasOffset bool) error {
	where := "has no offset"
	if hasOffset {
		where = fmt.Sprint("is at offset ", offset)
	}
	return fmt.Errorf("group %s %s in %s, and copying began at %d; let it get that far at the source, "+
		"or give cutover only the topics that it consumes with --topic", group, where, l.Source, l.Start)
}
