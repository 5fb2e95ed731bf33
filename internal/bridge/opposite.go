package bridge

import (
	"bytes"
	"context"
	"slices"
)

// loadOpposite reads the checkpoint of the bridge that runs the other way. The two may reach a cluster
// by different addresses, as when one goes through tminus and the other straight to its brokers.
func (c *cutover) loadOpposite(ctx context.Context) (err error) {
	if c.opts.Opposite == "" {
		return nil
	}
	if c.opposite, err = load(c.opts.Opposite); err != nil {
		return err
	} else if c.opposite == nil {
		return misuse("--opposite %s has no checkpoint; name the --data-dir of the bridge that runs the other way",
			c.opts.Opposite)
	}
	if c.opposite.From.isSameAs(c.state.To) && c.opposite.To.isSameAs(c.state.From) {
		return nil
	}
	hasCopied := false
	for _, l := range c.opposite.lanes() {
		if len(l.Marks) == 0 {
			continue
		}
		hasCopied = true
		if reversed, err := c.isReverseOf(ctx, l); reversed || err != nil {
			return err
		}
	}
	if !hasCopied && c.opposite.ID != c.state.ID { // it has nothing to tell
		return nil
	}
	return misuse("--opposite %s is a bridge from %v to %v, which is not this one reversed, as far as its "+
		"latest copies show; leave it out, which repeats more",
		c.opts.Opposite, c.opposite.From.NameServers, c.opposite.To.NameServers)
}

func (e end) isSameAs(other end) bool {
	return e.Namespace == other.Namespace && overlap(e.NameServers, other.NameServers)
}

// isReverseOf reports whether this bridge's source has the latest copy of an opposite lane,
// and its target has the original.
func (c *cutover) isReverseOf(ctx context.Context, l *lane) (bool, error) {
	at := l.Marks.last()
	copied, err := c.from.find(ctx, translate(l.sink.Target, c.opposite.To, c.state.From), at.Target)
	if copied == nil || !copied.via.isFrom(c.opposite.ID, l.Source) {
		return false, err
	}
	original, err := c.to.find(ctx, translate(l.Source, c.opposite.From, c.state.To), at.Source)
	return isOriginal(original, copied), err
}

// isOriginal takes nil for no message.
func isOriginal(original, copied *message) bool {
	return original != nil && original.BornTime == copied.BornTime && bytes.Equal(original.Body, copied.Body)
}

// find is [side.at] for a queue that may not exist.
func (s *side) find(ctx context.Context, q Queue, offset int64) (*message, error) {
	queues, err := s.queues(ctx, q.Topic, 0)
	if !slices.Contains(queues, q) {
		return nil, err
	}
	return s.at(ctx, q, offset)
}

// translate gives a queue the name that it has at another address of its cluster.
func translate(q Queue, from, to end) Queue {
	q.Topic = to.wire(from.bare(q.Topic))
	return q
}
