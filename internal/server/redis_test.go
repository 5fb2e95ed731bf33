package server_test

import (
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
	cfg.Logger = slog.New(slog.DiscardHandler)
	return cfg
}

func TestAStartWithoutRedisNamesItsAddress(t *testing.T) {
	t.Parallel()
	cfg := configWithoutRedis(t)
	_, err := server.Start(t.Context(), cfg)
	if !strings.Contains(fmt.Sprint(err), "--redis: open redis://"+cfg.Upstream[0]) ||
		strings.Contains(fmt.Sprint(err), "secret") {
		t.Errorf("got error %v", err)
	}
}

func TestRedisWarnsOfAScheduleThatIsLeftOnDisk(t *testing.T) {
	used := start(t)
	used.stop()
	for dir, want := range map[string]bool{used.cfg.DataDir: true, t.TempDir(): false} {
		cfg, log := configWithoutRedis(t), new(logBuffer)
		cfg.DataDir, cfg.Logger = dir, slog.New(slog.NewTextHandler(log, nil))
		_, err := server.Start(t.Context(), cfg)
		contains(t, fmt.Sprint(err), "--redis: open")
		equal(t, "warned of "+dir, strings.Contains(log.String(), "nothing is delivered with --redis"), want)
	}
}
