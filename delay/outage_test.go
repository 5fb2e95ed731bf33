package delay_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tminus-mq/tminus/delay"
)

// lines is a log whose lines a test can count.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestShardsReportAnOutageOnce(t *testing.T) {
	run(t, delay.Config{}, func(f *fixture) {
		log, cfg := make(lines, 100), f.cfg
		cfg.Logger, cfg.Outage = slog.New(slog.NewTextHandler(log, nil)), new(delay.Outage)
		var shards []*memoryStore
		for range 3 {
			store := newMemoryStore(f.clock)
			cfg.Store, shards = store, append(shards, store)
			s := delay.New(cfg)
			defer func() { _ = s.Stop(f.Context()) }()
		}
		synctest.Wait()
		broken := errors.New("broken")
		for i, step := range []struct {
			shards []*memoryStore
			err    error
			want   string
		}{
			{shards, broken, "the store is failing"},
			{shards[:2], nil, ""},
			{shards[2:], nil, "working again"},
			{shards[1:2], broken, "the store is failing"},
			{shards, nil, "working again"},
		} {
			for _, store := range step.shards {
				store.fail(step.err)
			}
			f.advance(f.elapsed() + 3*sec)
			var got string
			for len(log) > 0 {
				got += <-log
			}
			if strings.Count(got, "\n") != min(len(step.want), 1) || !strings.Contains(got, step.want) {
				f.Errorf("step %d logged %q, want only %q", i, got, step.want)
			}
		}
	})
}
