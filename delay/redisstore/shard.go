package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

const (
	wakeBuffer = 1024
	// maxDue is the largest whole number that Lua holds exactly.
	maxDue = 1<<53 - 1
)

// shard is one [delay.Store] of a [DB].
type shard struct {
	db      *DB
	number  int
	keys    []string // by part
	channel string
	wake    chan delay.LaneInfo
	changes chan struct{}

	unconfirmed atomic.Bool // the last addition failed, with replicas to wait for
}

var (
	_ delay.Store             = (*shard)(nil)
	_ delay.Rota              = (*shard)(nil)
	_ delay.CopyKeeper        = (*shard)(nil)
	_ delay.ConditionalEditor = (*shard)(nil)
)

func newShard(db *DB, number int) *shard {
	s := &shard{
		db: db, number: number, channel: keyName(db.opts.Name, strconv.Itoa(number), "wake"),
		wake: make(chan delay.LaneInfo, wakeBuffer), changes: make(chan struct{}, 1),
	}
	for _, part := range partNames {
		s.keys = append(s.keys, keyName(db.opts.Name, strconv.Itoa(number), part))
	}
	return s
}

func (s *shard) run(ctx context.Context, sc *script, args ...any) ([]string, error) {
	return s.db.run(ctx, sc, s.keys, append([]any{s.channel}, args...)...)
}

func (s *shard) Wake() <-chan delay.LaneInfo { return s.wake }
func (s *shard) Changes() <-chan struct{}    { return s.changes }
func (s *shard) Close() error                { return nil }

func checkDue(due int64) error {
	if due <= 0 || due > maxDue {
		return fmt.Errorf("the due time %d is not from 1 to %d; give epoch milliseconds", due, int64(maxDue))
	}
	return nil
}

func (s *shard) Add(ctx context.Context, messages []delay.Message) error {
	_, err := s.Restore(ctx, messages, delay.Receipt{})
	return err
}

func (s *shard) Restore(ctx context.Context, messages []delay.Message, r delay.Receipt) (bool, error) {
	if unfit := s.db.unfit.Load(); unfit != nil {
		return false, *unfit
	}
	// A write that replicas do not confirm stays on the master, and would be delivered though
	// it was refused. So after one, an empty write must be confirmed first.
	if len(messages) > 0 && s.unconfirmed.Load() {
		if err := s.Writable(ctx); err != nil {
			return false, err
		}
	}
	args := append(make([]any, 0, 3+3*len(messages)), r.Name, r.Old, r.New)
	for i := range messages {
		if err := checkDue(messages[i].Due); err != nil {
			return false, err
		}
		state := ""
		if messages[i].State == delay.Parked {
			state = "p" + messages[i].Remark
		}
		args = append(args, encodeEntry(&messages[i]), messages[i].Payload, state)
	}
	reply, err := s.run(ctx, addScript, args...)
	if s.db.opts.Wait > 0 {
		s.unconfirmed.Store(err != nil)
	}
	return len(reply) > 0, err
}

func (s *shard) Writable(ctx context.Context) error { return s.Add(ctx, nil) }

// Stand deals the shards out to the owners in order of name. Each shard keeps its
// own list, so an owner that cannot reach one node of a Cluster is passed over there.
func (s *shard) Stand(ctx context.Context, owner string, ttl time.Duration) (bool, error) {
	owners, err := s.run(ctx, standScript, owner, millis(ttl))
	slices.Sort(owners)
	return len(owners) > 0 && owners[s.number%len(owners)] == owner, err
}

func (s *shard) Lead(ctx context.Context, owner string, ttl time.Duration) (delay.Term, error) {
	reply, err := s.run(ctx, leadScript, owner, millis(ttl))
	if err != nil {
		return 0, err
	}
	term, err := leadingNumber(reply)
	return delay.Term(term), err
}

// millis rounds up, so that a lease lasts as long as its owner thinks.
func millis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

func leadingNumber(reply []string) (int64, error) {
	if len(reply) == 0 {
		return 0, fmt.Errorf("%w: a script returned nothing", errDamaged)
	}
	return strconv.ParseInt(reply[0], 10, 64)
}

func (s *shard) Claim(
	ctx context.Context, term delay.Term, lane delay.Lane, w delay.Window,
) ([]delay.Message, int64, error) {
	reply, err := s.run(ctx, claimScript, uint64(term), s.db.serial.Add(1), appendLane(nil, lane),
		appendPosition(nil, w.After),
		min(max(w.Until, 0), maxDue), min(max(w.Messages, 0), 1<<31), w.Bytes)
	if err != nil {
		return nil, 0, err
	}
	next, err := leadingNumber(reply)
	if err != nil {
		return nil, 0, err
	}
	mended, err := leadingNumber(reply[1:])
	if err != nil {
		return nil, 0, err
	}
	s.noteMended(int(mended))
	messages := make([]delay.Message, 0, len(reply)/2)
	for rest := reply[2:]; len(rest) >= 2; rest = rest[2:] {
		e, err := parseEntry(rest[0], delay.InFlight, "")
		if err != nil {
			return nil, 0, err
		}
		messages = append(messages, delay.Message{Entry: e, Payload: []byte(rest[1])})
	}
	return messages, next, nil
}

var fates = map[delay.Fate]string{
	delay.Return: "return", delay.Remove: "remove", delay.Park: "park", delay.Keep: "keep",
}

func (s *shard) Settle(ctx context.Context, term delay.Term, outcomes []delay.Outcome) error {
	args := append(make([]any, 0, 2+4*len(outcomes)), uint64(term), s.db.serial.Add(1))
	for _, o := range outcomes {
		args = append(args, appendID(nil, o.ID), fates[o.Fate], o.Remark, o.MaybeSent)
	}
	notices, err := s.run(ctx, settleScript, args...)
	// A message added behind a flight was no new head, so nobody was told of it then.
	for _, notice := range notices {
		s.hear(notice)
	}
	return err
}

func (s *shard) Resolve(ctx context.Context, term delay.Term, outcomes []delay.Outcome) error {
	args := append(make([]any, 0, 1+2*len(outcomes)), uint64(term))
	for _, o := range outcomes {
		args = append(args, appendID(nil, o.ID), fates[o.Fate])
	}
	_, err := s.run(ctx, resolveScript, args...)
	return err
}

func (s *shard) Edit(ctx context.Context, id delay.ID, change delay.Change) (delay.Entry, error) {
	return s.edit(ctx, id, change, nil, false)
}

func (s *shard) EditIf(ctx context.Context, seen delay.Entry, change delay.Change) (delay.Entry, error) {
	place := appendPosition(appendLane(nil, seen.Lane), seen.Position())
	return s.edit(ctx, seen.ID, change, place, seen.State == delay.Parked)
}

// edit is conditional if it is given the place where the message was seen.
func (s *shard) edit(
	ctx context.Context, id delay.ID, change delay.Change, place []byte, parked bool,
) (delay.Entry, error) {
	var move []byte
	if !change.Cancel {
		if err := checkDue(change.Due); err != nil {
			return delay.Entry{}, err
		}
		move = be.AppendUint64(be.AppendUint16(nil, uint16(change.Level)), uint64(change.Due))
	}
	reply, err := s.run(ctx, editScript, appendID(nil, id), move, place, parked)
	if err != nil {
		return delay.Entry{}, err
	} else if len(reply) != 3 {
		return delay.Entry{}, fmt.Errorf("%w: an edit returned %d items", errDamaged, len(reply))
	}
	return parseEntry(reply[0], states[reply[1]], reply[2])
}
