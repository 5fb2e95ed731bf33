package pending

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
)

const (
	// A message that is busy gets busyTries, since a flight to a broker that is down soon ends.
	busyTries = 3
	busyPause = 50 * time.Millisecond
)

// errSpared is for a message that a change is not meant for.
var errSpared = errors.New("the message does not match")

// Stretch is one part of a walk through all that matches a query.
type Stretch struct {
	Query Query
	// After is where to go on from. It is zero at the start, and again at the end.
	After delay.Position
	// Limit is about how many to look at, or 0 for all.
	Limit int64
}

// walk gives work each page of a stretch, and moves its start past them. It reports whether it reached the end.
// It reads the next page while work has one.
func (s *Service) walk(
	ctx context.Context, st *Stretch, size int, work func([]hold.Listed) error,
) (ended bool, err error) {
	if st.Limit > 0 {
		size = int(min(int64(size), st.Limit))
	}
	var seen int64
	var working errgroup.Group
	for page, err := range s.pages(ctx, st.Query, st.After, size) {
		if err := cmp.Or(working.Wait(), err); err != nil {
			return false, err
		}
		working.Go(func() error {
			err := work(page)
			if err == nil {
				st.After = page[len(page)-1].Position
			}
			return err
		})
		seen += int64(len(page))
		if st.Limit > 0 && seen >= st.Limit {
			return false, working.Wait()
		}
	}
	err = working.Wait()
	return err == nil, err
}

// Bulk is one stretch of a retry, a move or a handover. Each updates it, even if it fails.
type Bulk struct {
	Stretch
	By history.Actor
	adminapi.Progress
}

// change is made to one message. It reports whether a broker may have that message already.
type change func(ctx context.Context, seen delay.Entry) (maybeSent bool, err error)

// changeAll leaves unconfirmed copies alone. It makes a write for each message, so between pages it rests
// for as long as it has worked, to leave the store to the releases.
func (s *Service) changeAll(ctx context.Context, b *Bulk, do change) error {
	var counting sync.Mutex
	clock := s.Schedule.Clock
	began := clock.Uptime()
	ended, err := s.walk(ctx, &b.Stretch, pageSize/4, func(page []hold.Listed) error {
		err := hold.InParallel(ctx, len(page), func(ctx context.Context, i int) error {
			counts, err := s.changeOne(ctx, b.Query, page[i].Entry, do)
			counting.Lock()
			defer counting.Unlock()
			b.Add(counts)
			return err
		})
		if err == nil {
			err = clock.Sleep(ctx, min(clock.Uptime()-began, time.Second))
		}
		began = clock.Uptime()
		return err
	})
	if ended {
		b.After = delay.Position{}
	}
	return err
}

func (s *Service) changeOne(ctx context.Context, q Query, e delay.Entry, do change) (adminapi.Progress, error) {
	counts := adminapi.Progress{Seen: 1}
	for try := 1; e.State != delay.UnconfirmedCopy && q.matches(&e); try++ {
		maybeSent, err := do(ctx, e)
		busy := errors.Is(err, delay.ErrTooLate) || errors.Is(err, delay.ErrChanged)
		if busy && try == busyTries {
			err = &hold.Left{Reason: adminapi.Busy}
		} else if busy {
			if e, err = s.readAgain(ctx, e.ID); err == nil {
				continue
			}
		}
		switch left, isLeft := errors.AsType[*hold.Left](err); {
		case isLeft:
			counts.Left = []adminapi.Left{
				{Reason: left.Reason, Count: 1, LastDue: adminapi.Time(e.Due), Example: left.Detail},
			}
		case errors.Is(err, errSpared), errors.Is(err, delay.ErrNotFound):
		case err != nil:
			return counts, err
		case maybeSent:
			counts.Changed = 1
			counts.MaybeSent = 1
		default:
			counts.Changed = 1
		}
		break
	}
	return counts, nil
}

func (s *Service) readAgain(ctx context.Context, id delay.ID) (delay.Entry, error) {
	if err := s.Schedule.Clock.Sleep(ctx, busyPause); err != nil {
		return delay.Entry{}, err
	}
	h, err := s.Schedule.Get(ctx, id)
	return h.Entry, err
}

// RetryAll is [Service.Retry] for every parked message that matches. One that is parked again keeps
// its place, and so is tried once.
func (s *Service) RetryAll(ctx context.Context, b *Bulk) error {
	b.Query.State = delay.Parked
	return s.changeAll(ctx, b, func(ctx context.Context, e delay.Entry) (bool, error) {
		edited, err := s.Retry(context.WithoutCancel(ctx), e, b.By)
		return edited.Is.MaybeSent, err
	})
}

// HandOverAll is [hold.Service.HandOver] for every message that matches. It stops at one that is in doubt,
// since each further one might arrive twice too.
func (s *Service) HandOverAll(ctx context.Context, b *Bulk, holder *hold.Service, h hold.Handover) error {
	h.By = b.By
	return s.changeAll(ctx, b, func(ctx context.Context, e delay.Entry) (bool, error) {
		return holder.HandOver(ctx, e.ID, h)
	})
}
