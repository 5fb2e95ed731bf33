package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/policy"
)

const (
	// MaxAcks is the most handles of one acknowledgement.
	MaxAcks = 1024
	// releaseTimeout is for giving messages back when their consumer has gone.
	releaseTimeout = 2 * time.Second
)

// Ack ends the leases of some handles, even after their deadline, and returns an error or nil for each.
// A repeat within the deadline is no error.
func (s *Service) Ack(ctx context.Context, name leases.Subscription, handles []string) ([]error, error) {
	if len(handles) > MaxAcks {
		return nil, policy.Illegal(policy.ReasonSize, "%d receipt handles are too many; send up to %d at a time",
			len(handles), MaxAcks)
	}
	errs := make([]error, len(handles))
	parsed := make([]handle, len(handles))
	claims := make([]leases.Claim, 0, len(handles))
	for i, text := range handles {
		if parsed[i], errs[i] = parseHandle(name, text); errs[i] == nil {
			claims = append(claims, parsed[i].Claim)
		}
	}
	if len(claims) == 0 {
		return errs, nil
	}
	removals, err := s.cfg.Store.Remove(ctx, name, claims)
	if err != nil {
		return nil, err
	}
	s.renewals.forget(claims...)
	s.noteChange(name, true)
	for i := range handles {
		if errs[i] != nil {
			continue
		}
		switch {
		case removals[0] == leases.Removed:
			s.Stats.Acked.Add(1)
		case removals[0] == leases.Superseded:
			errs[i] = ErrStaleHandle
		case s.now() > parsed[i].deadline:
			errs[i] = ErrEnded
		}
		removals = removals[1:]
	}
	return errs, nil
}

// edit changes the lease of a claim, and returns it as it then is. change may be called more than once.
func (g group) edit(ctx context.Context, c leases.Claim, change func(*leases.Lease) error) (leases.Lease, error) {
	for {
		old, err := g.find(ctx, c)
		if err != nil {
			return old, err
		}
		changed := old
		if err := change(&changed); err != nil {
			return old, err
		}
		if made, err := g.replace(ctx, old, changed); made || err != nil {
			return changed, err
		}
	}
}

func (g group) find(ctx context.Context, c leases.Claim) (leases.Lease, error) {
	found, err := g.cfg.Store.From(ctx, g.name, c.Queue, c.Offset, 1)
	if err == nil && (len(found) == 0 || found[0].Claim != c) {
		err = ErrStaleHandle
	}
	if err != nil {
		return leases.Lease{}, err
	}
	return found[0], nil
}

// Hide moves a message's deadline to d from now, and ends its renewal. The handle stays good.
// If maxAttempts is above 0, it replaces that of the receive.
func (s *Service) Hide(
	ctx context.Context, name leases.Subscription, text string, d time.Duration, maxAttempts int32,
) error {
	h, err := parseHandle(name, text)
	if err := cmp.Or(err, checkInvisible(d, 0)); err != nil {
		return err
	}
	s.renewals.forget(h.Claim)
	defer s.noteChange(name, false)
	_, err = group{Service: s, name: name}.edit(ctx, h.Claim, func(l *leases.Lease) error {
		l.Deadline = s.after(d)
		l.Renewed = false
		if maxAttempts > 0 {
			l.MaxAttempts = maxAttempts
		}
		return nil
	})
	return err
}

// DeadLetter moves a message to the group's dead-letter topic.
func (s *Service) DeadLetter(ctx context.Context, name leases.Subscription, account, text string) error {
	return group{Service: s, name: name, account: account}.endNow(ctx, text, false)
}

// endNow first records the decision in the lease. If it then fails, a sweep does the rest.
func (g group) endNow(ctx context.Context, text string, commit bool) error {
	h, err := parseHandle(g.name, text)
	if err != nil {
		return err
	}
	g.renewals.forget(h.Claim)
	defer g.noteChange(g.name, false)
	l, err := g.edit(ctx, h.Claim, func(l *leases.Lease) error {
		l.Deadline = g.after(endingTakes)
		l.Renewed = false
		l.MaxAttempts = 0
		l.Committed = commit
		return nil
	})
	if err != nil {
		return err
	}
	messages, err := g.readLeased(ctx, l.Queue, []leases.Lease{l})
	for pause := time.Millisecond; errors.Is(err, errNotIndexed) && pause < time.Second; pause *= 2 {
		<-g.cfg.Clock.After(pause)
		messages, err = g.readLeased(ctx, l.Queue, []leases.Lease{l})
	}
	if len(messages) == 0 {
		return cmp.Or(err, errGone)
	}
	return g.finish(ctx, &messages[0])
}

var errGone = fmt.Errorf("%w; its broker no longer has the message", ErrStaleHandle)

// Release gives back messages that have not reached their consumer. The attempt does not count.
// It works even if ctx has ended. After a failure they come again at their deadline.
func (s *Service) Release(ctx context.Context, name leases.Subscription, messages []Message) {
	held := make([]leases.Lease, len(messages))
	for i := range messages {
		held[i] = messages[i].lease
	}
	s.release(ctx, name, held)
}

func (s *Service) release(ctx context.Context, name leases.Subscription, held []leases.Lease) {
	if len(held) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	steps := make([]leases.Step, len(held))
	for i, l := range held {
		s.renewals.forget(l.Claim)
		l.Deadline = s.now()
		l.Renewed = false
		l.Attempt--
		steps[i] = replacing(held[i], l)
	}
	_, _ = s.cfg.Store.Apply(ctx, name, steps)
	s.noteChange(name, false)
}
