package redisstore

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"
)

const resubscribePause = 200 * time.Millisecond

// listen passes the shards' notices on, over one connection. Those published while
// it reconnects are lost, and the schedulers find out by polling.
func (db *DB) listen(ctx context.Context) {
	byChannel := map[string]*shard{}
	for _, s := range db.shards {
		byChannel[s.key("wake")] = s
	}
	complain := rate.Sometimes{First: 1}
	for again := true; again; again = db.pause(ctx, resubscribePause) {
		node, err := db.client.master(ctx, db.metaKey) // a Cluster carries notices to every node
		if err != nil {
			continue
		}
		sub := node.Subscribe(ctx, slices.Collect(maps.Keys(byChannel))...)
		keep := context.AfterFunc(ctx, func() { _ = sub.Close() })
		err = receive(ctx, sub, byChannel)
		keep()
		_ = sub.Close() // it has failed already
		if codeOf(err) == "NOPERM" {
			complain.Do(func() {
				db.opts.Logger.Warn(
					"the Redis account may not subscribe, so short delays can be a second late; grant it &tminus:*",
					"error", err)
			})
		}
	}
}

// receive returns when the connection fails, or stays silent after a ping.
func receive(ctx context.Context, sub *redis.PubSub, byChannel map[string]*shard) error {
	for pinged := false; ; {
		got, err := sub.ReceiveTimeout(ctx, callTimeout)
		pinged = !pinged && errors.Is(err, os.ErrDeadlineExceeded)
		if pinged {
			err = sub.Ping(ctx)
		}
		if err != nil {
			return err
		}
		switch m := got.(type) {
		case *redis.Message:
			if s := byChannel[m.Channel]; s != nil {
				s.hear(m.Payload)
			}
		case *redis.Subscription: // any notice may have been missed, and a poll makes up for all
			if s := byChannel[m.Channel]; s != nil {
				s.hear("")
			}
		}
	}
}

// hear never waits: a scheduler that is behind with its hints also polls.
func (s *shard) hear(notice string) {
	if notice == "" {
		select {
		case s.changes <- struct{}{}:
		default:
		}
	} else if info, ok := parseNotice(notice); ok {
		select {
		case s.wake <- info:
		default:
		}
	}
}
