package consume

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/tminus-mq/tminus/internal/leases"
)

// Kept halves
//
// An undecided half of ONS HTTP lies in the staging topic, and has a lease in the subscription of its topic
// that has no group. Its producer holds the first handle. When that lease expires, a receive hands the half
// out for a check, like any message. A rollback removes the lease. A commit is first recorded in the lease,
// so that a crash cannot undo it.

// halfLife is how long a half may stay undecided before it is rolled back.
const halfLife = 24 * time.Hour

// ErrCommitted is the answer to a rollback that comes too late.
var ErrCommitted = errors.New("the message has been committed already")

// Half is where the staging topic has one.
type Half struct {
	Broker string
	Offset int64
	ID     int64
}

// AddHalf returns the handle of a half that is first offered for a check after d.
func (s *Service) AddHalf(ctx context.Context, topic string, half Half, d time.Duration) (string, error) {
	name := leases.Subscription{Topic: topic}
	q := leases.Queue{Broker: half.Broker, Source: leases.Halves}
	l := leases.Lease{
		Claim:    leases.Claim{Queue: q, Offset: half.Offset, Token: newToken()},
		Deadline: s.after(d), First: s.now(), MaxAttempts: math.MaxInt32, Half: half.ID,
	}
	defer s.noteChange(name, false)
	for {
		made, err := s.cfg.Store.Apply(ctx, name, []leases.Step{{Queue: q, New: []leases.Lease{l}}})
		if err != nil {
			return "", err
		}
		if made[0] {
			return formatHandle(sumOf(name), &l), nil
		}
		if err := s.cfg.Store.Register(ctx, name); err != nil {
			return "", err
		}
		first := leases.Marking{Queue: q, Mark: leases.Mark{Serial: 1, At: s.now()}, Restart: true}
		if _, err := s.cfg.Store.Mark(ctx, name, first); err != nil {
			return "", err
		}
	}
}

// CommitHalf returns once the message is held for delivery.
func (s *Service) CommitHalf(ctx context.Context, topic, handle string) error {
	return group{Service: s, name: leases.Subscription{Topic: topic}}.endNow(ctx, handle, true)
}

// RollBackHalf returns once the message can no longer be delivered.
func (s *Service) RollBackHalf(ctx context.Context, topic, handle string) error {
	g := group{Service: s, name: leases.Subscription{Topic: topic}}
	h, err := parseHandle(g.name, handle)
	if err != nil {
		return err
	}
	for {
		l, err := g.find(ctx, h.Claim)
		if err != nil {
			return err
		}
		if l.Committed {
			return ErrCommitted
		}
		made, err := s.cfg.Store.Apply(ctx, g.name, []leases.Step{{Queue: l.Queue, Old: []leases.Lease{l}}})
		if err != nil || made[0] {
			return err
		}
	}
}

// withoutOldHalves rolls back and leaves out those that have been undecided for too long.
func (g group) withoutOldHalves(ctx context.Context, halves []leases.Lease) (rest []leases.Lease, err error) {
	var steps []leases.Step
	for _, l := range halves {
		if l.Committed || g.now()-l.First < halfLife.Milliseconds() {
			rest = append(rest, l)
		} else {
			steps = append(steps, leases.Step{Queue: l.Queue, Old: []leases.Lease{l}})
		}
	}
	if len(steps) == 0 {
		return rest, nil
	}
	if _, err := g.cfg.Store.Apply(ctx, g.name, steps); err != nil {
		return nil, err
	}
	g.cfg.Logger.Warn("rolled back half messages that have been undecided for a day; poll for them with trans=pop",
		"topic", g.name.Topic, "messages", len(steps))
	return rest, nil
}

// dropOldHalves is for those that nobody polls for. The lowest offsets are the oldest.
func (g group) dropOldHalves(ctx context.Context, p *leases.Position) error {
	for {
		oldest, err := g.cfg.Store.From(ctx, g.name, p.Queue, 0, fetchBatch)
		if err != nil {
			return err
		}
		rest, err := g.withoutOldHalves(ctx, oldest)
		if err != nil || len(rest) == len(oldest) {
			return err
		}
	}
}
