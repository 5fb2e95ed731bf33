package pending

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
)

const (
	// A page has one write for each shard, up to maxPurgePage. A larger one would leave the store's
	// cache between its reading and its cancelling.
	maxPurgePage = 1024
	// purgeStep is how many messages a purge looks at before it chooses its order again.
	purgeStep = 8192
	// maxSweeps bounds the passes that follow a purge's first.
	maxSweeps = 3
	// maxCarried bounds [Purge.InFlight].
	maxCarried = 512
)

// Purge is one stretch of cancelling all that matches a query. It leaves unconfirmed copies alone.
type Purge struct {
	Stretch
	By history.Actor
	// AcceptedBy spares what was accepted after this time, in epoch milliseconds.
	AcceptedBy int64

	// InFlight is passed from one stretch to the next. These messages have been counted as too late, but they
	// may wait again. The stretch that then cancels one takes it off its own TooLate, which may go below 0.
	InFlight []delay.ID

	adminapi.Purged // the counts so far

	inFlight map[delay.ID]bool // InFlight, while a stretch runs
}

// Purge works until the limit or the end, and updates p even if it fails.
//
// A reschedule can move a message to a place that the purge has passed. So at the end it sweeps
// from the start again, until that cancels nothing.
func (s *Service) Purge(ctx context.Context, p *Purge) error {
	p.inFlight = map[delay.ID]bool{}
	for _, id := range p.InFlight {
		p.inFlight[id] = true
	}
	err := s.purgeAndSweep(ctx, p)
	p.InFlight = nil
	if p.After != (delay.Position{}) {
		p.InFlight = slices.Sorted(maps.Keys(p.inFlight))[:min(len(p.inFlight), maxCarried)]
	}
	return err
}

func (s *Service) purgeAndSweep(ctx context.Context, p *Purge) error {
	size := min(hold.WriteMessages*len(s.Schedule.Shards), maxPurgePage)
	if ended, err := s.purgeOnward(ctx, p, size); !ended {
		return err
	}
	sweep := func(page []hold.Listed) error { return s.cancelPage(ctx, p, page, true) }
	for range maxSweeps {
		before := p.Cancelled
		if _, err := s.walk(ctx, &Stretch{Query: p.Query}, size, sweep); err != nil {
			return err
		}
		if p.Cancelled == before {
			break
		}
	}
	p.After = delay.Position{}
	return nil
}

// purgeOnward goes in order of due time, to be ahead of the releases. It reports whether it reached the end.
// Each step may first cancel some that lie further on.
func (s *Service) purgeOnward(ctx context.Context, p *Purge, size int) (ended bool, err error) {
	cancel := func(page []hold.Listed) error { return s.cancelPage(ctx, p, page, false) }
	for left := cmp.Or(p.Limit, math.MaxInt64); left > 0 && !ended && err == nil; left -= purgeStep {
		step := Stretch{Query: p.Query, After: p.After, Limit: min(left, purgeStep)}
		before := p.Cancelled
		// At least one is left to the walk in order, so that the position always moves on.
		if err := s.cancelScattered(ctx, p, step.Limit-1); err != nil {
			return false, err
		}
		step.Limit -= p.Cancelled - before
		ended, err = s.walk(ctx, &step, size, cancel)
		p.After = step.After
	}
	return ended, err
}

// cancelPage cancels together those that are as they were listed, and then looks at each of the rest.
func (s *Service) cancelPage(ctx context.Context, p *Purge, page []hold.Listed, sweep bool) error {
	rest, err := s.cancelUnchanged(ctx, p, page)
	if err != nil {
		return err
	}
	return s.cancelEach(ctx, p, rest, sweep)
}

// cancelUnchanged returns those that it was meant to cancel, and could not.
func (s *Service) cancelUnchanged(ctx context.Context, p *Purge, page []hold.Listed) ([]hold.Listed, error) {
	page = slices.DeleteFunc(slices.Clone(page), func(e hold.Listed) bool { return p.spares(&e.Entry) })
	cancelled, err := s.Schedule.CancelAll(ctx, page, p.By)
	done := make(map[delay.ID]bool, len(cancelled))
	for i := range cancelled {
		p.countCancelled(&cancelled[i])
		done[cancelled[i].ID] = true
	}
	return slices.DeleteFunc(page, func(e hold.Listed) bool { return done[e.ID] }), err
}

func (s *Service) cancelEach(ctx context.Context, p *Purge, page []hold.Listed, sweep bool) error {
	var counting sync.Mutex
	return hold.InParallel(ctx, len(page), func(ctx context.Context, i int) error {
		edited, err := s.Schedule.Edit(ctx, page[i].Entry, p.By, p.plan)
		counting.Lock()
		defer counting.Unlock()
		tooLate := errors.Is(err, delay.ErrTooLate) || errors.Is(err, delay.ErrNotFound)
		switch {
		case err == nil:
			p.countCancelled(&edited.Was)
		case !tooLate && !errors.Is(err, errSpared):
			return err
		case tooLate && !sweep && !p.inFlight[page[i].ID]: // a sweep would count it a second time
			p.TooLate++
			if errors.Is(err, delay.ErrTooLate) {
				p.inFlight[page[i].ID] = true
			}
		}
		return nil
	})
}

func (p *Purge) spares(e *delay.Entry) bool {
	return e.State == delay.UnconfirmedCopy || e.Accepted > p.AcceptedBy || !p.Query.matches(e)
}

func (p *Purge) plan(e delay.Entry) (delay.Change, error) {
	if p.spares(&e) {
		return delay.Change{}, errSpared
	}
	return delay.Change{Cancel: true}, nil
}

func (p *Purge) countCancelled(e *delay.Entry) {
	p.Cancelled++
	if e.MaybeSent {
		p.MaybeSent++
	}
	if p.inFlight[e.ID] {
		delete(p.inFlight, e.ID)
		p.TooLate--
	}
}
