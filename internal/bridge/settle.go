package bridge

import (
	"context"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// maxFound bounds a lane's memory of copies that it has yet to record. Beyond it they are sent again.
const maxFound = 1 << 18

// settle makes sure that the lanes know what the sink holds. It needs the sink's turn.
func (r *runner) settle(ctx context.Context, s *sink) error {
	if s.sure && time.Since(s.checked) >= pullWait/2 {
		// Following an idle queue's end keeps short what a restart has to read, and shows if it shrinks.
		end, err := r.to.offset(ctx, codec.GetMaxOffset, s.Target)
		if s.sure = err == nil && end >= s.end; err != nil {
			return err
		} else if s.sure {
			s.end, s.checked = end, time.Now()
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
		if err := r.rewind(ctx, s, l, first, end); err != nil {
			return err
		}
	}
	r.change(func() { s.lower(end) })
	if err := r.findCopies(ctx, s, max(s.Seen, first), end); err != nil {
		return err
	}
	s.sure, s.end, s.checked = true, end, time.Now()
	r.change(s.catchUp)
	return nil
}

// rewind goes back to a lane's last copy that the target still has. A broker that loses
// power, or fails over, may lose what it had acknowledged.
func (r *runner) rewind(ctx context.Context, s *sink, l *lane, first, end int64) error {
	kept := l.Marks
	for ; len(kept) > 0 && kept.last().Target >= first; kept = kept[:len(kept)-1] {
		if kept.last().Target >= end {
			continue
		}
		if there, err := r.holds(ctx, s, l, kept.last()); err != nil {
			return err
		} else if there {
			break
		}
	}
	if len(kept) == len(l.Marks) {
		return nil
	}
	next := max(kept.last().Source+1, l.Start)
	r.cfg.Logger.Warn("the target has lost copies that it had acknowledged; copying them again", "queue", s.Target.String(), "from", l.Source.String(), "offset", next)
	r.change(func() {
		l.Marks, l.Next, l.Stored = kept, next, 0
		s.lower(min(max(kept.last().Target+1, s.Start), end))
	})
	return nil
}

// holds reports whether the copy is where the mark says.
func (r *runner) holds(ctx context.Context, s *sink, l *lane, at mark) (bool, error) {
	m, err := r.to.at(ctx, s.Target, at.Target)
	return m != nil && m.via.isFrom(r.state.ID, l.Source) && m.via.offset == at.Source, err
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

// lower takes back all that was known of the queue from an offset on.
func (s *sink) lower(offset int64) {
	s.Start, s.Ours, s.Seen = min(s.Start, offset), min(s.Ours, offset), min(s.Seen, offset)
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
