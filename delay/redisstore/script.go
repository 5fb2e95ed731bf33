package redisstore

import (
	"context"
	_ "embed" // the scripts
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

const (
	// callTimeout lets a refusal reach a producer, which waits three seconds.
	callTimeout = 2 * time.Second
	waitTimeout = time.Second
	// redirectPause gives the Cluster client time to reread its map of slots.
	redirectPause = 20 * time.Millisecond
)

// onMaster calls f with the node that holds key. It calls again only when the node
// has certainly done nothing: after a lost reply, a repeated Add could bring back a
// message that was delivered or cancelled in between.
//
// While the key's slot moves to another node of a Cluster, neither node serves all of its keys. The call
// then waits until the move has ended, or its time is up.
func (db *DB) onMaster(ctx context.Context, key string, f func(context.Context, *redis.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		node, err := db.client.master(ctx, key)
		if err == nil {
			err = f(ctx, node)
		}
		if err == nil {
			return nil
		}
		if known, ok := outcomes[codeOf(err)]; ok {
			return known
		}
		if db.client.cluster != nil {
			db.client.cluster.ReloadState(ctx)
		}
		code := codeOf(err)
		if moving := code == "MOVED" || code == "ASK" || code == "TRYAGAIN"; !moving || !db.pause(ctx, redirectPause) {
			return fmt.Errorf("redis: %w", err)
		}
	}
}

var errUpgraded = fmt.Errorf("the schedule is now %w; upgrade this replica", delay.ErrNewerFormat)

var errOutOfMemory = fmt.Errorf("%w: Redis has reached maxmemory; raise it, or wait for held messages to leave",
	delay.ErrFull)

// outcomes are the error replies that come from a master in working order.
var outcomes = map[string]error{
	"NOTLEADER": delay.ErrNotLeader,
	"RECEIPT":   errReceipt,
	"LOST":      errLost,
	"NEWER":     errUpgraded,
	"SHARDFULL": fmt.Errorf("%w: a shard holds %d messages, or as many keys, which is the limit; "+
		"give the topic more queues, or wait for held messages to leave", delay.ErrFull, shardLimit),
	"OOM": errOutOfMemory,
}

// codeOf returns the first word of an error reply, or "" for any other error.
func codeOf(err error) string {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		return ""
	}
	code, _, _ := strings.Cut(reply.Error(), " ")
	return code
}

func (db *DB) run(ctx context.Context, s *script, keys []string, args ...any) ([]string, error) {
	return db.runAndRead(ctx, s, keys, args, func(redis.Pipeliner) {})
}

// runAndRead runs a script, and in the same round trip the plain commands that read queues.
func (db *DB) runAndRead(
	ctx context.Context, s *script, keys []string, args []any, read func(redis.Pipeliner),
) (reply []string, err error) {
	err = db.onMaster(ctx, keys[0], func(ctx context.Context, node *redis.Client) error {
		pipe := node.Pipeline()
		reply, err = db.eval(ctx, pipe, s, pipe.EvalSha(ctx, s.hash, keys, args...), read)
		if codeOf(err) == "NOSCRIPT" { // a restarted or promoted node has none
			reply, err = db.eval(ctx, pipe, s, pipe.Eval(ctx, s.source, keys, args...), read)
		}
		return err
	})
	return reply, err
}

// eval sends a script and its WAIT down one connection: WAIT covers no other's writes.
func (db *DB) eval(
	ctx context.Context, pipe redis.Pipeliner, s *script, result *redis.Cmd, read func(redis.Pipeliner),
) ([]string, error) {
	read(pipe)
	var copies *redis.Cmd
	if s.replicated && db.opts.Wait > 0 {
		copies = pipe.Do(ctx, "WAIT", db.opts.Wait, waitTimeout.Milliseconds())
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	if copies != nil {
		if n, err := copies.Int(); err != nil {
			return nil, err
		} else if n < db.opts.Wait {
			return nil, fmt.Errorf(
				"%d of the %d required Redis replicas confirmed a write within %s; bring them back, or require fewer",
				n, db.opts.Wait, waitTimeout)
		}
	}
	return result.StringSlice()
}
