package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
)

const wakeBuffer = 1024

// shard is one [delay.Store] of a [DB].
type shard struct {
	db      *DB
	number  int
	prefix  string // of its keys
	wake    chan delay.LaneInfo
	changes chan struct{}

	claims    claims
	forecasts forecasts
	lanes     laneCopy

	recorder history.Recorder

	unconfirmed atomic.Bool // the last addition failed, with replicas to wait for
	upgrading   atomic.Bool // it may still have messages in format 1
}

var (
	_ delay.Store             = (*shard)(nil)
	_ delay.Rota              = (*shard)(nil)
	_ delay.CopyKeeper        = (*shard)(nil)
	_ delay.ConditionalEditor = (*shard)(nil)
	_ delay.LaneIndex         = (*shard)(nil)
	_ delay.Bulk              = (*shard)(nil)
)

func newShard(db *DB, number int) *shard {
	s := &shard{
		db: db, number: number, prefix: keyPrefix(db.opts.Name, strconv.Itoa(number)),
		wake: make(chan delay.LaneInfo, wakeBuffer), changes: make(chan struct{}, 1), lanes: newLaneCopy(),
	}
	s.recorder.Start(history.Limits{}, db.clock)
	return s
}

func (s *shard) key(part string) string { return s.prefix + part }

func (s *shard) run(ctx context.Context, sc *script, args ...any) ([]string, error) {
	reply, err := s.db.run(ctx, sc, sc.keys(s.prefix), args...)
	return reply, s.explain(err)
}

// pipeline sends the plain commands that queue gives it, in one round trip. They are not atomic.
func (s *shard) pipeline(ctx context.Context, queue func(redis.Pipeliner)) error {
	return s.db.onMaster(ctx, s.prefix, func(ctx context.Context, node *redis.Client) error {
		pipe := node.Pipeline()
		queue(pipe)
		_, err := pipe.Exec(ctx)
		return err
	})
}

// explain says what an operator can do about a shard that is lost.
func (s *shard) explain(err error) error {
	if errors.Is(err, errLost) {
		return fmt.Errorf("shard %d %w; %s", s.number, err, s.db.lossAdvice())
	}
	return err
}

func (s *shard) Wake() <-chan delay.LaneInfo { return s.wake }
func (s *shard) Changes() <-chan struct{}    { return s.changes }
func (s *shard) Close() error                { return nil }

// Stand deals the shards out to the owners in order of name. Each shard keeps its
// own list, so an owner that cannot reach one node of a Cluster is passed over there.
func (s *shard) Stand(ctx context.Context, owner string, ttl time.Duration) (bool, error) {
	reply, err := s.run(ctx, standScript, owner, millis(ttl))
	if len(reply) == 0 {
		return false, err
	}
	if reply[0] != "" { // a fail-over of Redis can undo the end of an upgrade
		s.startUpgrade()
	}
	owners := slices.Sorted(slices.Values(reply[1:]))
	return len(owners) > 0 && owners[s.number%len(owners)] == owner, nil
}

func (s *shard) Lead(ctx context.Context, owner string, ttl time.Duration) (delay.Term, error) {
	reply, err := s.run(ctx, leadScript, owner, millis(ttl), orphaned)
	if err != nil {
		return 0, err
	}
	term, err := leadingNumber(reply)
	return delay.Term(term), err
}

// millis rounds up, so that a lease lasts as long as its owner thinks.
func millis(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

func termText(term delay.Term) string { return strconv.FormatUint(uint64(term), 10) }

func leadingNumber(reply []string) (int64, error) {
	if len(reply) == 0 {
		return 0, fmt.Errorf("%w: a script returned nothing", errDamaged)
	}
	return strconv.ParseInt(reply[0], 10, 64)
}
