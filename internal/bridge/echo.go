package bridge

import (
	"context"
	"slices"
	"strings"
)

// isEcho reports a message that the target has already, because it came from there: it is
// the work of an opposite bridge, or has been round a circle of them. The second test alone
// ends every loop, at the price of a repeat.
func (l *lane) isEcho(id string, m *message) bool {
	return m.via.path != "" && (slices.Contains(l.Opposite, m.via.writer()) || strings.Contains(m.via.path, id))
}

// findOpposites tells a bridge that comes from the target from one that comes from a third
// cluster, whose copies must go on. Addresses cannot tell, as a cluster has many; the
// original can, since a copy says where that lies.
func (c *copier) findOpposites(ctx context.Context, messages []message) error {
	asked := map[string]bool{}
	for i := len(messages) - 1; i >= 0; i-- { // the latest original is the least likely to have expired
		m := &messages[i]
		writer := m.via.writer()
		if writer == c.state.ID {
			return sameEnds(c.lane.Source.Topic)
		} else if writer == "" || asked[writer] || slices.Contains(c.lane.Opposite, writer) {
			continue
		}
		asked[writer] = true
		if opposite, err := c.targetHasOriginal(ctx, m); err != nil {
			return err
		} else if opposite {
			c.cfg.Logger.Info("another bridge copies the other way; its copies stay where they are",
				"queue", c.lane.Source.String(), "id", writer)
			c.change(func() { c.lane.Opposite = append(c.lane.Opposite, strings.Clone(writer)) })
		}
	}
	return nil
}

func (c *copier) targetHasOriginal(ctx context.Context, m *message) (bool, error) {
	origin := Queue{Topic: c.sink.Target.Topic, Broker: m.via.broker, ID: m.via.queue}
	original, err := c.to.find(ctx, origin, m.via.offset)
	return isOriginal(original, m), err
}
