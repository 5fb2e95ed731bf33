package bridge

import (
	"context"
	"time"
)

const (
	// maxFound bounds a lane's memory of copies that it has yet to record. Beyond it they are sent again.
	maxFound = 1 << 18
	// idleGap is less than any restart or fail-over takes. Connections are no guide: the client
	// replaces a lost one unasked, and one to a proxy outlives the broker.
	idleGap = 100 * time.Millisecond
)

// settle makes sure that the lanes know what the sink holds. It needs the sink's turn.
func (r *runner) settle(ctx context.Context, s *sink) error {
	if s.sure && s.lostTouch() {
		// Following an idle queue's end keeps short what a restart has to read, and shows if it shrinks.
		end, err := r.to.MaxOffset(ctx, s.Target)
		s.sure = err == nil && end >= s.end
		if s.sure {
			s.sure, err = r.keepsNewest(ctx, s)
		}
		if err != nil {
			return err
		} else if s.sure {
			s.end = end
			s.checked = time.Now()
			r.change(s.catchUp)
		}
	}
	if s.sure {
		return nil
	}
	first, end, err := r.to.bounds(ctx, s.Target, max(s.end, s.Seen))
	if err != nil {
		return err
	}
	for _, l := range s.Lanes {
		if err := r.rewind(ctx, l, first, end); err != nil {
			return err
		}
	}
	r.change(func() { s.lower(end) })
	if err := r.findCopies(ctx, s, max(s.Seen, first), end); err != nil {
		return err
	}
	s.sure = true
	s.end = end
	s.checked = time.Now()
	r.change(s.catchUp)
	return nil
}

// lostTouch reports whether the target may have restarted since the sink was checked.
func (s *sink) lostTouch() bool { return time.Since(s.checked) >= idleGap }

// keepsNewest reports whether the sink's newest known copy is in place, or has expired. A queue
// loses only its end, so that vouches for the others. Its length does not: producers refill it.
func (r *runner) keepsNewest(ctx context.Context, s *sink) (bool, error) {
	var owner *lane
	newest := mark{-1, -1}
	for _, l := range s.Lanes {
		if last := l.Marks.last(); last.Target > newest.Target {
			owner = l
			newest = last
		}
		for source, target := range l.found {
			if target > newest.Target {
				owner = l
				newest = mark{source, target}
			}
		}
	}
	if owner == nil {
		return true, nil
	}
	if there, err := r.holds(ctx, owner, newest); there || err != nil {
		return there, err
	}
	first, _, err := r.to.bounds(ctx, s.Target, newest.Target+1) // it may have yet to show
	if err != nil || newest.Target < first {
		return err == nil, err
	}
	return r.holds(ctx, owner, newest)
}

// keptMarks returns a lane's marks up to the newest that holds, or has expired. That vouches for
// those before it, since no mark is added after a possible loss until [runner.keepsNewest] has ruled it out.
func (b *bridge) keptMarks(ctx context.Context, l *lane, first, end int64) (marks, error) {
	kept := l.Marks
	for ; len(kept) > 0 && kept.last().Target >= first; kept = kept[:len(kept)-1] {
		if kept.last().Target >= end {
			continue
		}
		if there, err := b.holds(ctx, l, kept.last()); there || err != nil {
			return kept, err
		}
	}
	return kept, nil
}

// rewind goes back to a lane's last copy that the target still has. A broker that loses
// power, or fails over, may lose what it had acknowledged.
func (r *runner) rewind(ctx context.Context, l *lane, first, end int64) error {
	kept, err := r.keptMarks(ctx, l, first, end)
	if err != nil || len(kept) == len(l.Marks) {
		return err
	}
	s := l.sink
	next := max(kept.last().Source+1, l.Start)
	r.cfg.Logger.Warn("the target has lost copies that it had acknowledged; copying them again",
		"queue", s.Target.String(), "from", l.Source.String(), "offset", next)
	r.change(func() {
		l.Marks = kept
		l.Next = next
		l.Stored = 0
		s.lower(min(max(kept.last().Target+1, s.Start), end))
	})
	return nil
}

// holds reports whether the copy is where the mark says.
func (b *bridge) holds(ctx context.Context, l *lane, at mark) (bool, error) {
	m, err := b.to.at(ctx, l.sink.Target, at.Target)
	return m != nil && m.via.isFrom(b.state.ID, l.Source) && m.via.offset == at.Source, err
}

// findCopies reads what was stored after the last checkpoint, or without an answer, so that it is not sent again.
func (r *runner) findCopies(ctx context.Context, s *sink, first, end int64) error {
	for _, l := range s.Lanes {
		l.found = map[int64]int64{}
	}
	return r.to.scan(ctx, s.Target, first, end, func(m *message) bool {
		l := s.laneOf(r.state.ID, m)
		if l == nil {
			return true
		}
		if m.QueueOffset == s.Ours {
			r.change(func() { s.Ours++ })
		}
		if _, twice := l.found[m.via.offset]; !twice && m.via.offset >= l.Next && len(l.found) < maxFound {
			l.found[m.via.offset] = m.QueueOffset
		}
		return true
	})
}

// written returns how far the queue is known to have reached.
func (s *sink) written() int64 {
	end := s.Seen
	for _, l := range s.Lanes {
		end = max(end, l.Marks.last().Target+1)
	}
	return end
}

// lower takes back all that was known of the queue from an offset on.
func (s *sink) lower(offset int64) {
	s.Start = min(s.Start, offset)
	s.Ours = min(s.Ours, offset)
	s.Seen = min(s.Seen, offset)
}

// catchUp moves Seen to the end of the queue, unless a lane has yet to record a copy that it found.
func (s *sink) catchUp() {
	for _, l := range s.Lanes {
		if len(l.found) > 0 {
			return
		}
	}
	if s.sure {
		s.Seen = s.end
	}
}
