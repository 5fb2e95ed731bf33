package redisstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/packed"
)

// The keys of a subscription are named tminus:{NAME:group-HASH}:PART, so they share a Cluster slot.
// Package leases has the stored forms.
//
//	cursors    hash        queue → its next offset (8)
//	marks      hash        queue → mark
//	leases     sorted set  queue, lease
//	deadlines  sorted set  queue, 1 if the lease is last (1), deadline (8), offset (8)
//
// The fields of the hash tminus:{NAME:meta}:subscriptions list the subscriptions.

// leaseCalls leaves most connections to the schedule, however many consumers acknowledge at once.
const leaseCalls = poolSize / 4

var (
	positionsScript = newScript(evenFull+lua("leases", "lease_positions"), local)
	leasesScript    = newScript(evenFull+lua("leases", "lease_read"), local)
	applyScript     = newScript(evenFull+lua("leases", "lease_apply"), replicated)
	removeScript    = newScript(evenFull+lua("leases", "lease_remove"), replicated)
	markScript      = newScript(evenFull+lua("leases", "lease_mark"), replicated)
	forgetScript    = newScript(evenFull+lua("lease_forget"), local)
)

type leaseStore struct {
	db    *DB
	list  string        // the key of the subscriptions
	calls chan struct{} // a semaphore
}

// Leases is for tminus's own server.
func (db *DB) Leases() leases.Store {
	list := keyPrefix(db.opts.Name, "meta") + "subscriptions"
	return &leaseStore{db: db, list: list, calls: make(chan struct{}, leaseCalls)}
}

func (s *leaseStore) prefix(sub leases.Subscription) string {
	sum := sha256.Sum256(sub.Append(nil))
	return keyPrefix(s.db.opts.Name, "group-"+hex.EncodeToString(sum[:12]))
}

func (s *leaseStore) run(ctx context.Context, sub leases.Subscription, sc *script, args ...any) ([]string, error) {
	if unfit := s.db.unfit.Load(); unfit != nil && errors.Is(*unfit, delay.ErrNewerFormat) {
		return nil, *unfit
	}
	select {
	case s.calls <- struct{}{}:
		defer func() { <-s.calls }()
	case <-ctx.Done():
		return nil, fmt.Errorf("redis: %w", ctx.Err())
	}
	return s.db.run(ctx, sc, sc.keys(s.prefix(sub)), args...)
}

func (s *leaseStore) damaged(sub leases.Subscription) error {
	return fmt.Errorf("%w; delete the keys %s*, and the group goes on from its offsets at the broker",
		errDamaged, s.prefix(sub))
}

// Register uses a script, which Redis runs even when it is full.
func (s *leaseStore) Register(ctx context.Context, sub leases.Subscription) error {
	_, err := s.db.run(ctx, swapScript, []string{s.list}, sub.Append(nil), "", "1")
	return err
}

func (s *leaseStore) Subscriptions(ctx context.Context) (all []leases.Subscription, err error) {
	var fields []string
	err = s.db.onMaster(ctx, s.list, func(ctx context.Context, node *redis.Client) (err error) {
		fields, err = node.HKeys(ctx, s.list).Result()
		return err
	})
	for _, field := range fields {
		r := packed.Reader{Rest: []byte(field)}
		if sub := leases.ReadSubscription(&r); r.Err == nil {
			all = append(all, sub)
		}
	}
	return all, err
}

func (s *leaseStore) Forget(ctx context.Context, sub leases.Subscription) error {
	reply, err := s.run(ctx, sub, forgetScript)
	if len(reply) > 0 {
		_, err = s.db.run(ctx, swapScript, []string{s.list}, sub.Append(nil), "1", "")
	}
	return err
}

func (s *leaseStore) Positions(ctx context.Context, sub leases.Subscription) (all []leases.Position, err error) {
	const perQueue = 7
	reply, err := s.run(ctx, sub, positionsScript)
	for fields := range slices.Chunk(reply, perQueue) {
		r := packed.Reader{Rest: []byte(fields[0])}
		p := leases.Position{Queue: leases.ReadQueue(&r), Next: numberIn(fields[1])}
		var markErr error
		p.Mark, markErr = leases.ParseMark([]byte(fields[2]))
		if cmp.Or(r.Err, markErr) != nil {
			return nil, s.damaged(sub)
		}
		p.Leases, _ = strconv.Atoi(fields[3]) // Redis has counted them
		p.Oldest = numberIn(cmp.Or(fields[4], fields[1]))
		p.Deadline = numberIn(fields[5])
		p.LastDeadline = numberIn(fields[6])
		all = append(all, p)
	}
	return all, err
}

// numberIn returns 0 for an empty text.
func numberIn(text string) int64 { return int64((&decoder{rest: text}).number(8)) }

func (s *leaseStore) From(
	ctx context.Context, sub leases.Subscription, q leases.Queue, offset int64, most int,
) ([]leases.Lease, error) {
	return s.read(ctx, sub, q, "from", leases.AppendNumber(nil, offset), most)
}

func (s *leaseStore) Expired(
	ctx context.Context, sub leases.Subscription, q leases.Queue, last bool, now int64, most int,
) ([]leases.Lease, error) {
	return s.read(ctx, sub, q, "expired", leases.AppendExpiry(nil, last, now), most)
}

func (s *leaseStore) read(
	ctx context.Context, sub leases.Subscription, q leases.Queue, which string, bound []byte, most int,
) (found []leases.Lease, err error) {
	reply, err := s.run(ctx, sub, leasesScript, q.Append(nil), which, bound, most)
	for _, stored := range reply {
		l, err := leases.ParseLease(q, []byte(stored))
		if err != nil {
			return nil, s.damaged(sub)
		}
		found = append(found, l)
	}
	return found, err
}

func (s *leaseStore) Apply(ctx context.Context, sub leases.Subscription, steps []leases.Step) ([]bool, error) {
	var args []any
	for _, step := range steps {
		args = append(args, step.Queue.Append(nil), leases.AppendNumber(nil, step.From),
			leases.AppendNumber(nil, step.To), step.Alone, len(step.Old), len(step.New))
		for _, l := range slices.Concat(step.Old, step.New) {
			args = append(args, l.Append(nil))
		}
	}
	reply, err := s.run(ctx, sub, applyScript, args...)
	made := make([]bool, len(steps))
	for i, answer := range reply {
		made[i] = answer != ""
	}
	return made, err
}

var removals = map[string]leases.Removal{
	"removed": leases.Removed, "gone": leases.Gone, "superseded": leases.Superseded,
}

func (s *leaseStore) Remove(
	ctx context.Context, sub leases.Subscription, claims []leases.Claim,
) (outcomes []leases.Removal, err error) {
	var args []any
	for _, c := range claims {
		args = append(args, c.Queue.Append(nil), leases.AppendNumber(nil, c.Offset), leases.AppendNumber(nil, c.Token))
	}
	reply, err := s.run(ctx, sub, removeScript, args...)
	for _, word := range reply {
		outcomes = append(outcomes, removals[word])
	}
	return outcomes, err
}

func (s *leaseStore) Mark(ctx context.Context, sub leases.Subscription, m leases.Marking) (bool, error) {
	var next []byte
	if m.Restart {
		next = leases.AppendNumber(nil, m.Next)
	}
	serial := leases.AppendNumber(nil, m.Mark.Serial-1)
	reply, err := s.run(ctx, sub, markScript, m.Queue.Append(nil), serial, m.Mark.Append(nil), next)
	return len(reply) > 0, err
}
