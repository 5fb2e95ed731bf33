package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"
	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/internal/client"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/internal/flagvalue"
)

const (
	defaultName = "default"
	// redisRetry is the pause between two attempts to reach Redis at the start.
	redisRetry = 500 * time.Millisecond
)

func (c *Config) redisFlags(fs *pflag.FlagSet) {
	// It is checked later, because a flag's error quotes its value.
	unchecked := func(s string) (string, error) { return s, nil }
	fs.Var(flagvalue.New(&c.Redis, unchecked, func(string) string { return "" }), "redis",
		"keep the schedule in the Redis at this `URL`, shared by replicas: "+
			"redis://, rediss://, redis+sentinel:// or redis+cluster://")
	fs.Var(flagvalue.New(&c.Name, parseName, flagvalue.Text), "name",
		"redis: the `name` of the schedule; deployments that share a Redis each need their own")
	fs.Var(flagvalue.New(&c.RedisWait, parseReplicas, strconv.Itoa), "redis-wait",
		"redis: the `number` of Redis replicas that must have a message before it is acknowledged")
	fs.Var(flagvalue.Count(&c.RedisShards), "redis-shards",
		"redis: the `number` of shards of a new schedule, up to 256 (default 16)")
	flagvalue.Bool(fs, &c.RedisAllowNoAOF, "redis-allow-no-aof",
		"redis: run on a Redis without an append-only file, which loses held messages when it restarts")
	fs.Var(flagvalue.NonEmpty(&c.RedisAcceptLoss), "redis-accept-loss",
		"redis: go on without what Redis has lost; give the `word` from the error that reports the loss")
}

func parseName(s string) (string, error) {
	if s == "" {
		return "", errors.New("the name is empty; give one, or leave the flag out")
	}
	return s, redisstore.Options{Name: s}.Validate()
}

func parseReplicas(s string) (int, error) {
	n, err := strconv.ParseUint(s, 10, 8)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a number of Redis replicas; give a whole number from 0 to 255, like 1", s)
	}
	return int(n), nil
}

func (c *Config) validateRedis() error {
	if c.Redis == "" {
		// Replicas that each kept a schedule of their own would seem to work.
		tuned := c.RedisWait != 0 || c.RedisShards != 0 || c.RedisAllowNoAOF || c.RedisAcceptLoss != ""
		if tuned || c.Name != defaultName && c.Name != "" {
			return errors.New(
				"--name and the --redis-* flags describe a schedule in Redis; add --redis, or leave them out")
		}
		return nil
	}
	if _, err := redisstore.ParseURL(c.Redis); err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	if err := (redisstore.Options{Shards: c.RedisShards}).Validate(); err != nil {
		return fmt.Errorf("--redis-shards: %w", err)
	}
	switch {
	case c.embedded():
		return errors.New("--redis needs --upstream: replicas cannot share the embedded broker; " +
			"name a cluster, or leave --redis out")
	case c.TestClock:
		return errors.New("--test-clock cannot move Redis's clock, which --redis goes by; leave one of them out")
	}
	return nil
}

// whereStored is for the log.
func (c *Config) whereStored() (key, value string) {
	if c.Redis != "" {
		return "name", c.Name
	}
	return "data_dir", c.DataDir
}

// openRedis returns the clock that decides what is due.
func (s *Server) openRedis(ctx context.Context, machine delay.Clock) (delay.Clock, error) {
	// This is no refusal, because a schedule that has been moved to Redis still has its messages.
	if _, err := os.Stat(s.cfg.scheduleDir()); err == nil {
		s.cfg.Logger.Warn("--data-dir has a schedule, from which nothing is delivered with --redis; "+
			"move its messages with tminus pending export and import, and then remove it", "dir", s.cfg.scheduleDir())
	}
	quietRedis()
	url, err := redisstore.ParseURL(s.cfg.Redis)
	if err != nil {
		return nil, fmt.Errorf("--redis: %w", err)
	}
	db, err := s.awaitRedis(ctx, url, redisstore.Options{
		Name: s.cfg.Name, Shards: s.cfg.RedisShards, Wait: s.cfg.RedisWait, Clock: machine, Logger: s.cfg.Logger,
		AllowNoAOF: s.cfg.RedisAllowNoAOF, AcceptLoss: s.cfg.RedisAcceptLoss,
	})
	if err != nil {
		return nil, fmt.Errorf("--redis: %w", err)
	}
	s.onClose(db.Close)
	if s.listener == nil {
		if err := s.listen(ctx); err != nil {
			return nil, err
		}
	}
	for _, shard := range db.Shards() {
		s.stores.AddShard(shard)
	}
	s.meta = db
	s.leases = db.Leases()
	s.fullness = db.Fullness
	s.cfg.Logger.Info("the schedule is in Redis",
		"redis", url.String(), "name", s.cfg.Name, "shards", len(s.stores.Shards), "wait", s.cfg.RedisWait)
	return db.Clock(), nil
}

// awaitRedis keeps trying while Redis is down or starting, as it may be at boot. A supervisor would soon
// give up on a process that exits. A mistake that waiting cannot cure is returned at once.
func (s *Server) awaitRedis(ctx context.Context, url redisstore.URL, opts redisstore.Options) (*redisstore.DB, error) {
	complain := rate.Sometimes{Interval: 10 * time.Second}
	for {
		db, err := redisstore.Open(ctx, url, opts)
		if !errors.Is(err, redisstore.ErrUnavailable) {
			return db, err
		}
		s.stopListening() // or clients and health checks would connect, and hang
		complain.Do(func() { s.cfg.Logger.Warn("waiting for Redis; nothing is served until it answers", "error", err) })
		if client.Sleep(ctx, redisRetry) != nil {
			return nil, err
		}
	}
}

// quietRedis redirects the client's log, of which a process has one. What matters
// in it also comes back as an error.
var quietRedis = sync.OnceFunc(func() { redis.SetLogger(redisLog{}) })

type redisLog struct{}

func (redisLog) Printf(ctx context.Context, format string, args ...any) {
	slog.Default().DebugContext(ctx, "the Redis client reports", "text", fmt.Sprintf(format, args...))
}
