package loglimit

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// lines collects what a text handler writes, less the time.
type lines struct {
	mu  sync.Mutex
	all []string
}

func (l *lines) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, line, _ := strings.Cut(strings.TrimSpace(string(b)), " ")
	l.all = append(l.all, line)
	return len(b), nil
}

func (l *lines) take() []string {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	all := l.all
	l.all = nil
	return all
}

func (l *lines) expect(t *testing.T, want ...string) {
	t.Helper()
	if got := l.take(); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func (l *lines) expectCount(t *testing.T, want int) {
	t.Helper()
	if got := len(l.take()); got != want {
		t.Fatalf("got %d lines, want %d", got, want)
	}
}

func TestAFloodIsCutAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out lines
		handler := New(slog.NewTextHandler(&out, nil), "audit")
		log := slog.New(handler)
		for n := range 1000 {
			log.With("shard", n%2).Error("flood", "n", n)
		}
		out.expectCount(t, warningBurst)

		log.Error("another")
		out.expect(t, "level=ERROR msg=another")
		for range 1000 {
			log.Info("audit")
		}
		out.expectCount(t, 1000)

		time.Sleep(period)
		out.expect(t, "level=ERROR msg=flood shard=1 n=999 left_out=989")

		for range 1000 {
			log.Error("flood")
			time.Sleep(period / 100)
		}
		out.expectCount(t, 10)

		time.Sleep(time.Minute)
		out.take()
		for range warningBurst + 3 {
			log.Error("flood")
		}
		out.expectCount(t, warningBurst)
		handler.Flush()
		out.expect(t, "level=ERROR msg=flood left_out=2")
		time.Sleep(time.Minute)
		out.expect(t)
	})
}

func TestMessagesThatAllDifferAreLimitedToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out lines
		handler := New(slog.NewTextHandler(&out, nil))
		for n := range 5 * maxMessages {
			record := slog.NewRecord(time.Now(), slog.LevelWarn, fmt.Sprint(n), 0)
			if err := handler.Handle(context.Background(), record); err != nil {
				t.Fatal(err)
			}
		}
		out.expectCount(t, maxMessages+warningBurst)
	})
}
