package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
)

// How a loss is told from a new schedule
//
// A schedule is created in this order: its identity, the key "state" of each shard, and its loss word.
// Once the word is there, nothing creates a shard. So a shard without its state has been lost, and so
// has a schedule that has a word or a shard but no identity. That stays so over any restart, until
// Redis is restored or an operator gives the word. The word is then deleted, so that what is missing
// is created, and a new one is drawn. An old word in a configuration file accepts no later loss.

// The fields of the meta hash that this package keeps.
const (
	formatKey   = "format"
	shardsKey   = "shards"
	identityKey = "identity"
	lossWordKey = "loss-word"
)

const (
	// openWorkers is how many shards are opened at a time.
	openWorkers = 32
	// oldLeaderWait is longer than a leader of format 1 needs to settle a send that hangs.
	oldLeaderWait = 20 * time.Second
	oldLeaderPoll = 20 * time.Millisecond
)

var errLost = errors.New("is gone from Redis, with every message that it held")

// ignoreLoss lets a process start, and count what the other shards hold. The schedulers report the loss.
func ignoreLoss(err error) error {
	if errors.Is(err, errLost) {
		return nil
	}
	return err
}

func checkShardFormat(format string) error {
	switch format {
	case strconv.Itoa(formatVersion):
		return nil
	case "":
		return errLost
	}
	return errUpgraded
}

// facts are the fields that this package keeps, as they were at one moment.
type facts struct{ format, identity, lossWord string }

func (db *DB) readFacts(ctx context.Context) (f facts, err error) {
	err = db.onMaster(ctx, db.metaKey, func(ctx context.Context, node *redis.Client) error {
		reply := node.HMGet(ctx, db.metaKey, formatKey, identityKey, lossWordKey)
		if values := texts(reply); reply.Err() == nil {
			f = facts{format: values[0], identity: values[1], lossWord: values[2]}
		}
		return reply.Err()
	})
	return f, err
}

func (db *DB) checkFormat(format string) error {
	if version, err := strconv.Atoi(format); format != "" && (err != nil || version > formatVersion) {
		return fmt.Errorf("schedule %s was %w: its format is %.20q, and this version reads up to %d; upgrade tminus",
			db.opts.Name, delay.ErrNewerFormat, format, formatVersion)
	}
	return nil
}

// loadOrStore returns the value of a field, and first gives it one if it has none.
func (db *DB) loadOrStore(ctx context.Context, key, initial string) (value string, err error) {
	err = delay.Update(ctx, db, key, func(old []byte) ([]byte, error) {
		value = cmp.Or(string(old), initial)
		return []byte(value), nil
	})
	return value, err
}

func (db *DB) drawLossWord(ctx context.Context) error {
	word, err := db.loadOrStore(ctx, lossWordKey, rand.Text()[:8])
	if err == nil {
		db.lossWord.Store(&word)
	}
	return err
}

func (db *DB) lossAdvice() string {
	advice := "restore Redis"
	if word := db.lossWord.Load(); word != nil {
		advice += ", or go on without what is lost by starting one replica with --redis-accept-loss " + *word
		if db.opts.AcceptLoss != "" && db.opts.AcceptLoss != *word {
			advice += " (this replica was given another word)"
		}
	}
	return advice
}

// openSchedule finds the schedule and its shards, or creates or upgrades them.
func (db *DB) openSchedule(ctx context.Context) error {
	f, err := db.readFacts(ctx)
	if err := cmp.Or(err, db.checkFormat(f.format)); err != nil {
		return err
	}
	var survivorsCount int
	if f.identity == "" {
		if survivorsCount, err = db.countBySurvivors(ctx); err != nil {
			return err
		}
		if f, err = db.readFacts(ctx); err != nil { // another replica may be creating it
			return err
		}
	}
	accepted := f.lossWord != "" && f.lossWord == db.opts.AcceptLoss
	if f.identity == "" && (f.lossWord != "" || survivorsCount > 0) && !accepted {
		return cmp.Or(db.drawLossWord(ctx), db.scheduleLost())
	}
	if err := db.makeShards(ctx, survivorsCount); err != nil {
		return err
	}
	if db.identity, err = db.loadOrStore(ctx, identityKey, rand.Text()); err != nil {
		return err
	}
	if accepted {
		if _, err := db.Swap(ctx, lossWordKey, []byte(f.lossWord), nil); err != nil {
			return err
		}
		db.opts.Logger.Warn("going on without what Redis has lost", "name", db.opts.Name)
	}
	if err := db.openShards(ctx, accepted || f.lossWord == "", f.format == "1"); err != nil {
		return err
	}
	// The format changes last: until every shard is fenced, a later start must know that they need it.
	if _, err := db.Swap(ctx, formatKey, []byte(f.format), []byte(strconv.Itoa(formatVersion))); err != nil {
		return err
	}
	return db.drawLossWord(ctx)
}

func (db *DB) scheduleLost() error {
	return fmt.Errorf("the schedule is gone from Redis, or the part of it that has its settings; %s; "+
		"then restart every replica", db.lossAdvice())
}

// countBySurvivors returns the number of shards as any of the first shards remembers it, or 0.
func (db *DB) countBySurvivors(ctx context.Context) (int, error) {
	counts := make([]int, defaultShards)
	all, ctx := errgroup.WithContext(ctx)
	for n := range counts {
		all.Go(func() error {
			digits, err := db.field(ctx, newShard(db, n).key("state"), shardsKey)
			counts[n], _ = strconv.Atoi(string(digits)) // 0 if there is no such shard
			return err
		})
	}
	err := all.Wait()
	return slices.Max(counts), err
}

// makeShards is given their number if the schedule has lost it.
func (db *DB) makeShards(ctx context.Context, former int) error {
	stored, err := db.loadOrStore(ctx, shardsKey, strconv.Itoa(cmp.Or(former, db.opts.Shards, defaultShards)))
	if err != nil {
		return err
	}
	count, err := strconv.Atoi(stored)
	if err != nil || count < 1 || count > maxShards {
		return fmt.Errorf("%w: the number of shards is %.20q", errDamaged, stored)
	}
	if db.opts.Shards != 0 && db.opts.Shards != count {
		return fmt.Errorf("schedule %s was created with %d shards, and cannot change to %d; "+
			"leave the number out, or use another name", db.opts.Name, count, db.opts.Shards)
	}
	for n := range count {
		db.shards = append(db.shards, newShard(db, n))
	}
	return nil
}

// openShards creates no shard until the leaders of format 1 have given them all up. Those replicas
// accept sends until then, so a slow one does not leave a time in which nobody does.
func (db *DB) openShards(ctx context.Context, mayCreate, format1 bool) error {
	if !mayCreate {
		_, err := db.runOpenScript(ctx, "report", format1)
		return err
	}
	deadline := db.opts.Clock.Uptime() + oldLeaderWait
	for _, step := range []string{"prepare", "create"} {
		for {
			if db.opts.Clock.Uptime() > deadline {
				step = "force"
			}
			states, err := db.runOpenScript(ctx, step, format1)
			if err != nil {
				return err
			}
			if !slices.Contains(states, "led") {
				break
			}
			if !db.pause(ctx, oldLeaderPoll) {
				return ctx.Err()
			}
		}
	}
	return nil
}

// runOpenScript returns how each shard is: "ready"; "upgrading"; "lost"; "led" by a replica of format 1;
// or "prepared", and so free to be created.
func (db *DB) runOpenScript(ctx context.Context, ifMissing string, format1 bool) ([]string, error) {
	states := make([]string, len(db.shards))
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(openWorkers)
	for n, s := range db.shards {
		all.Go(func() error {
			reply, err := s.run(ctx, openScript, ifMissing, format1, n, len(db.shards))
			states[n] = cmp.Or(reply...)
			if states[n] == "upgrading" {
				s.startUpgrade()
			}
			return err
		})
	}
	return states, all.Wait()
}
