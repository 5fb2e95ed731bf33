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
}

func (b *bridge) newAudit(l *lane, f *Finding, first, end int64, count func(int64)) *audit {
	// What expired after the run stopped is not in the checkpoint yet.
	expired := l.Expired
	expired.add(l.Next, first)
	if f.Expired = expired.Count; f.Expired > 0 {
		f.example("%d among offsets %d to %d expired before they were copied", expired.Count, expired.First, expired.End-1)
	}
	if f.Refused = l.Refused.Count; f.Refused > 0 {
		f.example("%d among offsets %d to %d were refused by the target", l.Refused.Count, l.Refused.First, l.Refused.End-1)
	}
	f.Aged = max(first-l.Start-expired.Count, 0)
	return &audit{
		bridge: b, Finding: f, lane: l, count: count, missing: map[int64]string{},
		source: cursor{side: b.from, queue: l.Source, next: max(first, l.Start), end: end},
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
	a.reached, a.agedBelow = offset+1, 0
	original, err := a.source.take(ctx, offset+1)
	if original != nil {
		a.step()
		if a.isIntact(original, copied) {
			a.Intact++
		}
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
	if a.Missing--; intact {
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
			return err
		}
		switch a.step(); {
		case a.lane.isEcho(a.state.ID, m):
			a.Echoes++
		case m.QueueOffset < a.agedBelow:
			a.Aged++
		default:
			if a.Missing++; len(a.missing) < maxMissing {
				id := m.Properties.Get(codec.PropertyUniqueKey)
				a.missing[m.QueueOffset] = strings.Clone(id[:min(len(id), 64)]) // a copy, which lets go of the other properties
			}
		}
	}
}

func (a *audit) step() {
	if a.uncounted++; a.uncounted == maxBatch {
		a.count(a.uncounted)
		a.uncounted = 0
	}
}

func (a *audit) finish(ctx context.Context) error {
	if err := a.passUpTo(ctx, a.source.end); err != nil {
		return err
	}
	for _, offset := range slices.Sorted(maps.Keys(a.missing)) {
		if offset < a.lane.Next {
			a.example("offset %d, id %q, is missing", offset, a.missing[offset])
		} else {
			a.example("offsets from %d on have not been copied yet", offset)
			break
		}
	}
	return nil
}
