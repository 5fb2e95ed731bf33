package bridge

import (
	"context"
	"fmt"
)

// place finds the first message in a target queue that the group is not known to have
// consumed. Where several lanes share the queue, that is the earliest of theirs.
func (c *cutover) place(ctx context.Context, q Queue) (Placement, error) {
	target, s := c.to, c.state.sinkOf(q)
	if s == nil {
		s = &sink{Target: q}
	}
	first, end, err := target.bounds(ctx, q, s.written())
	if err != nil {
		return Placement{}, err
	}
	had, _, err := target.Committed(ctx, c.newGroup, q)
	if err != nil {
		return Placement{}, err
	} else if c.opts.Rewind {
		had = 0
	}
	// Below others, the group has consumed what this bridge did not write.
	others, err := c.consumedAsCopies(ctx, q, first)
	if err != nil {
		return Placement{}, err
	}
	others = max(others, had, first)

	// The scan starts before every message that may be unconsumed. The consumed copies end before until.
	start, until := others, int64(0)
	if s.Start <= others {
		start = max(others, s.Ours)
	}
	for _, l := range s.Lanes {
		if kept, err := c.keptMarks(ctx, l, first, end); err != nil {
			return Placement{}, err
		} else if len(kept) < len(l.Marks) {
			return Placement{}, fmt.Errorf(
				"the target has lost copies of %s: "+
					"%s ends at offset %d, and lacks the one that it stored at %d; "+
					"let tminus bridge run copy them again, and check with tminus bridge verify", l.Source, q, end,
				l.Marks.last().Target)
		}
		offset := c.consumed[l.Source]
		if offset > l.Marks.last().Source {
			start = min(start, s.Seen)
			until = max(until, l.Marks.last().Target+1)
			continue
		}
		before, after := l.Marks.around(offset)
		if before.Target < first {
			return Placement{}, fmt.Errorf(
				"group %s is so far behind in %s that its copies may have expired from %s; "+
					"let it catch up at the source first, "+
					"or name only the topics that it consumes with --topic", c.oldGroup, l.Source, q)
		}
		start = min(start, before.Target)
		if offset > l.Start {
			until = max(until, after.Target)
		}
	}

	p := Placement{Group: c.newGroup, Queue: q, Offset: end}
	err = target.scan(ctx, q, max(start, first), end, func(m *message) bool {
		switch l := s.laneOf(c.state.ID, m); {
		case l != nil && m.via.offset < c.consumed[l.Source]:
			if p.Offset < end {
				p.Repeats++
			}
		case l != nil || m.QueueOffset >= others:
			p.Offset = min(p.Offset, m.QueueOffset)
		}
		return p.Offset == end || m.QueueOffset+1 < until
	})
	if p.Waiting = end - p.Offset; err == nil && p.Offset < had {
		err = fmt.Errorf("group %s is already at offset %d in %s on the target, and this would take it back to %d; "+
			"if it has moved, there is nothing to do, and if it was started there too soon, pass --rewind", c.newGroup,
			had, q, p.Offset)
	}
	return p, err
}

// consumedAsCopies returns the offset in a target queue below which the group has consumed
// the opposite bridge's copies of its messages, or 0. oldest is the first that the queue still has.
func (c *cutover) consumedAsCopies(ctx context.Context, q Queue, oldest int64) (int64, error) {
	if c.opposite == nil {
		return 0, nil
	}
	l := c.opposite.laneOf(translate(q, c.state.To, c.opposite.From))
	if l == nil {
		return 0, nil
	}
	copies := translate(l.sink.Target, c.opposite.To, c.state.From)
	offset, ok := c.consumed[copies]
	first, _, err := c.from.bounds(ctx, copies, 0)
	if err != nil || !ok || offset < first || len(l.Marks) == 0 {
		return 0, err
	}
	unconsumed := l.Next
	err = c.from.scan(ctx, copies, max(offset, l.Marks[0].Target), l.Marks.last().Target+1, func(m *message) bool {
		isCopy := m.via.isFrom(c.opposite.ID, q)
		if isCopy {
			unconsumed = min(unconsumed, m.via.offset)
		}
		return !isCopy
	})
	if err == nil && unconsumed < min(oldest, l.Next) { // copies are not sent back
		return 0, fmt.Errorf(
			"group %s has yet to consume copies in %s whose originals have expired from %s; let it catch up first",
			c.oldGroup, copies, q)
	}
	if l.Refused.Count > 0 { // these never crossed
		unconsumed = min(unconsumed, l.Refused.First)
	}
	return unconsumed, err
}
