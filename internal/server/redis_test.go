package server_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/internal/server"
)

func TestRedisSettingsAreRefusedWithoutShowingThePassword(t *testing.T) {
	const good = "upstream: 127.0.0.1:1\nredis: redis://:secret@127.0.0.1\n"
	for file, want := range map[string]string{
		"redis: redis://:secret@127.0.0.1":        "--redis needs --upstream",
		"redis: redis://:secret@127.0.0.1:port":   "--redis: address 1",
		"redis-wait: 1":                           "add --redis",
		"name: shop":                              "add --redis",
		good + "test-clock: true":                 "cannot move Redis's clock",
		good + "name: '{a}'":                      `"{a}" cannot name a schedule`,
		good + "redis-wait: -1":                   "from 0 to 255",
		good + "redis-shards: 257":                "from 1 to 256",
		good + "name: " + strings.Repeat("n", 65): "up to 64",
	} {
		_, err := load(t, file, nil)
		if !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%s: got error %v, want one with %q", file, err, want)
		}
	}
}

// configWithoutRedis names a Redis, and an upstream, that hang up on every caller.
func configWithoutRedis(t *testing.T) server.Config {
	notRedis, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = notRedis.Close() })
	go func() {
		for conn, err := notRedis.Accept(); err == nil; conn, err = notRedis.Accept() {
			_ = conn.Close()
		}
	}()
	addr := notRedis.Addr().String()
	cfg := server.DefaultConfig()
	cfg.Listen, cfg.Admin, cfg.Upstream, cfg.Redis = "127.0.0.1:0", "", []string{addr}, "redis://:secret@"+addr
	return cfg
}

// startWithoutRedis gives up once the start has said that it is waiting. It returns the log and the error.
func startWithoutRedis(t *testing.T, cfg server.Config) (string, error) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	log := new(logBuffer)
	cfg.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if strings.HasPrefix(a.Value.String(), "waiting for Redis") {
				giveUp()
			}
			return a
		},
	}))
	_, err := server.Start(ctx, cfg)
	return log.String(), err
}

func TestAStartWithoutRedisWaitsAndNamesItsAddress(t *testing.T) {
	t.Parallel()
	cfg := configWithoutRedis(t)
	log, err := startWithoutRedis(t, cfg)
	contains(t, log, "waiting for Redis")
	contains(t, fmt.Sprint(err), "--redis: open redis://"+cfg.Upstream[0])
	equal(t, "the password is shown", strings.Contains(fmt.Sprint(log, err), "secret"), false)
}

func TestRedisWarnsOfAScheduleThatIsLeftOnDisk(t *testing.T) {
	used := start(t)
	used.stop()
	for dir, want := range map[string]bool{used.cfg.DataDir: true, t.TempDir(): false} {
		cfg := configWithoutRedis(t)
		cfg.DataDir = dir
		log, err := startWithoutRedis(t, cfg)
		contains(t, fmt.Sprint(err), "--redis: open")
		equal(t, "warned of "+dir, strings.Contains(log, "nothing is delivered with --redis"), want)
	}
}
