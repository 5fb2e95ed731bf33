package pending

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
)

// A store keeps a lane's messages together. With many lanes, the order of due time jumps to another lane for
// each message, which costs several times as much. So a purge that has time takes them lane by lane.

const (
	// scatterSample is how many of the next messages decide the order.
	scatterSample = 128
	// purgeLead is how far a purge must be ahead of the releases to leave the order of due time.
	purgeLead = time.Minute
)

// cancelScattered looks at no more than most of the messages after the purge's position, in the store's order.
// It counts only those that it cancels. The walk in order comes to the rest.
func (s *Service) cancelScattered(ctx context.Context, p *Purge, most int64) error {
	if most < scatterSample || !p.Query.needsLanes() {
		return nil
	}
	if worthIt, err := s.isScatteredAndFarOff(ctx, p.Query, p.After); !worthIt {
		return err
	}
	var cancelling errgroup.Group // one page, while the next is read
	var page []hold.Listed
	flush := func() error {
		if err := cancelling.Wait(); err != nil {
			return err
		}
		full := page
		page = make([]hold.Listed, 0, hold.WriteMessages)
		cancelling.Go(func() error {
			_, err := s.cancelUnchanged(ctx, p, full)
			return err
		})
		return nil
	}
	for h, err := range s.Schedule.Walk(ctx, p.Query.filter(), s.startOf(p.Query, p.After)) {
		if err == nil && len(page) == hold.WriteMessages {
			err = flush()
		}
		if err != nil {
			return cmp.Or(cancelling.Wait(), err)
		}
		page = append(page, h.Listed)
		most--
		if most == 0 {
			break
		}
	}
	return cmp.Or(flush(), cancelling.Wait())
}

// isScatteredAndFarOff reports whether the next messages are mostly in different lanes, and none is due soon.
func (s *Service) isScatteredAndFarOff(ctx context.Context, q Query, after delay.Position) (bool, error) {
	m, err := s.newMerger(ctx, q, after, scatterSample)
	if err != nil {
		return false, err
	}
	next, err := m.take(ctx)
	if err != nil {
		return false, err
	}
	soon := s.Schedule.Now().Add(purgeLead).UnixMilli()
	lanes := map[delay.Lane]bool{}
	for _, e := range next {
		if e.Due < soon {
			return false, nil
		}
		lanes[e.Lane] = true
	}
	return len(lanes) > scatterSample/2, nil
}
