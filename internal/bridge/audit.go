package bridge

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// audit walks a source queue in step with its copies, as the target queue shows them.
type audit struct {
	*bridge
	*Finding
	lane   *lane
	source cursor
	count  func(int64)

	reached   int64            // the offset after the highest whose copy has been seen
	agedBelow int64            // a message below this may lack its copy, until the first copy is seen
	missing   map[int64]string // ids, by offset
	uncounted int64

	counted     int64 // the offset below which all are accounted for
	gone, lost  int64 // those that the source no longer has, and of them, those whose copies are known to be lost
	targetFirst int64 // the first offset that the target queue still had
	copiesFrom  int64 // the copies of the messages below this have expired
}

func (b *bridge) newAudit(l *lane, f *Finding, first, end int64, count func(int64)) *audit {
	// What expired after the run stopped is not in the checkpoint yet.
	expired := l.Expired
	expired.add(l.Next, first)
	f.Expired = expired.Count
	if f.Expired > 0 {
		f.example("%d among offsets %d to %d expired before they were copied",
			expired.Count, expired.First, expired.End-1)
	}
	f.Refused = l.Refused.Count
	if f.Refused > 0 {
		f.example("%d among offsets %d to %d were refused by the target",
			l.Refused.Count, l.Refused.First, l.Refused.End-1)
	}
	return &audit{
		bridge: b, Finding: f, lane: l, count: count, counted: l.Start, missing: map[int64]string{},
		source: cursor{side: b.from, queue: l.Source, next: max(first, l.Start), end: end},
	}
}

// targetBeginsAt notes that the copies before the first mark from that offset on may have expired.
func (a *audit) targetBeginsAt(first int64) {
	marks := a.lane.Marks
	a.targetFirst = first
	if i := slices.IndexFunc(marks, func(m mark) bool { return m.Target >= first }); i > 0 {
		a.agedBelow = marks[i].Source
	} else if i < 0 {
		a.agedBelow = marks.last().Source + 1
	}
}

// compare takes the target's next copy of this lane.
func (a *audit) compare(ctx context.Context, copied *message) error {
	offset := copied.via.offset
	if offset >= a.source.end { // it was sent after the comparison began
		return nil
	}
	if offset < a.reached {
		return a.compareAgain(ctx, copied)
	}
	if err := a.passUpTo(ctx, offset); err != nil {
		return err
	}
	a.copiesFrom = max(a.copiesFrom, min(a.agedBelow, offset))
	a.reached = offset + 1
	a.counted = offset + 1
	a.agedBelow = 0
	original, err := a.source.take(ctx, offset+1)
	if original == nil {
		a.gone++
		return err
	}
	a.step()
	if a.isIntact(original, copied) {
		a.Intact++
	}
	return err
}

func (a *audit) compareAgain(ctx context.Context, copied *message) error {
	offset := copied.via.offset
	original, err := a.from.at(ctx, a.lane.Source, offset)
	if err != nil {
		return err
	}
	intact := original == nil || a.isIntact(original, copied)
	if _, late := a.missing[offset]; !late {
		a.Repeated++
		return nil
	}
	delete(a.missing, offset)
	a.Missing--
	if original == nil {
		a.gone++
	} else if intact {
		a.Intact++
		a.Reordered++
	}
	return nil
}

func (a *audit) isIntact(original, copied *message) bool {
	what := a.state.difference(original, copied)
	if what != "" {
		a.Altered++
		a.example("offset %d differs in its %s from its copy at %d", original.QueueOffset, what, copied.QueueOffset)
	}
	return what == ""
}

// passUpTo accounts for the messages before an offset, whose copies have not been seen.
func (a *audit) passUpTo(ctx context.Context, offset int64) error {
	for {
		m, err := a.source.take(ctx, offset)
		if m == nil {
			a.passGone(offset)
			return err
		}
		a.passGone(m.QueueOffset)
		a.counted++
		switch a.step(); {
		case a.lane.isEcho(a.state.ID, m):
			a.Echoes++
		case a.ledger.covers(m, a.lane.Source):
			a.TakenOver++
		case m.QueueOffset < a.agedBelow:
			a.Aged++
		default:
			a.Missing++
			if len(a.missing) < maxMissing {
				id := m.Properties.Get(codec.PropertyUniqueKey)
				// a copy, which lets go of the other properties
				a.missing[m.QueueOffset] = strings.Clone(id[:min(len(id), 64)])
			}
		}
	}
}

// passGone accounts for the messages before an offset that the source no longer has, and whose
// copies have not been seen. A mark among them proves that the target should have had those.
func (a *audit) passGone(offset int64) {
	if offset <= a.counted {
		return
	}
	from := max(a.counted, a.agedBelow)
	a.gone += offset - a.counted
	a.counted = offset
	for _, m := range slices.Backward(a.lane.Marks) {
		if from <= m.Source && m.Source < offset {
			a.lost += m.Source + 1 - from
			a.example("the target has lost the copies of offsets %d to %d, and the source no longer keeps them",
				from, m.Source)
			return
		}
	}
}

func (a *audit) step() {
	a.uncounted++
	if a.uncounted == maxBatch {
		a.count(a.uncounted)
		a.uncounted = 0
	}
}

func (a *audit) finish(ctx context.Context) error {
	if err := a.passUpTo(ctx, a.source.end); err != nil {
		return err
	}
	copied := max(a.gone-a.Expired, 0)
	lost := min(a.lost, copied)
	a.Missing += lost
	a.Aged += copied - lost
	a.copiesFrom = max(a.copiesFrom, min(a.agedBelow, a.source.end))
	for _, offset := range slices.Sorted(maps.Keys(a.missing)) {
		if offset < a.lane.Next {
			a.example("offset %d, id %q, is missing", offset, a.missing[offset])
		} else {
			a.example("offsets from %d on have not been copied yet", offset)
			break
		}
	}
	for _, st := range a.chosen() {
		for _, g := range st.groups {
			if st.from != a.Source.Topic || !a.state.From.isChosen(a.cfg.Groups, g.From) {
				continue
			}
			if err := a.checkConsumed(ctx, g); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkConsumed counts the expired copies that a group has reached on neither side.
func (a *audit) checkConsumed(ctx context.Context, g Rename) error {
	if a.copiesFrom <= a.lane.Start {
		return nil
	}
	atSource, _, err := a.from.Committed(ctx, a.state.From.wire(g.From), a.Source)
	if err != nil {
		return err
	}
	atTarget, _, err := a.to.Committed(ctx, a.state.To.wire(g.To), a.Target)
	if err != nil || atTarget >= a.targetFirst {
		return err
	}
	from := max(atSource, a.lane.Marks[0].Source, a.lane.Marks.sourceAt(atTarget))
	if n := min(a.copiesFrom-from, a.Aged); n > 0 {
		a.Unconsumed = max(a.Unconsumed, n)
		a.example("the copies of offsets %d to %d expired before group %s consumed them; "+
			"if it does not consume this topic, choose with --topic and --group",
			from, a.copiesFrom-1, g.From)
	}
	return nil
}
