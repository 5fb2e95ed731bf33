package broker

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/loglimit"
)

// logBuffer collects a broker's warnings and errors.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) option(o *Options) {
	o.Logger = slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func (l *logBuffer) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

// breakFilter makes the filter of the group "billing" panic on every message of "orders".
func (f *fixture) breakFilter() {
	f.b.clients.mu.Lock()
	defer f.b.clients.mu.Unlock()
	broken := &filter{selection: storage.Selection{Tag: func(uint64) bool { panic("a bug") }}}
	f.b.clients.groups[groupKey{consuming, "billing"}].subscriptions["orders"] = subscription{filter: broken}
}

func TestAPanicClosesOnlyItsConnection(t *testing.T) {
	for _, name := range []string{"request", "long poll"} {
		t.Run(name, func(t *testing.T) {
			var log logBuffer
			f := newFixture(t, log.option)
			f.createTopic("orders", 1)
			f.ok(consumerHeartbeat("bystander", toOrders))
			f.breakFilter()

			victim, pull := f.dial(), pullRequest("orders", "0", "sysFlag", "2")
			if name == "long poll" {
				victim.start(pull)
				victim.wantSilence()
				f.send("orders", "first")
			} else {
				f.send("orders", "first")
				victim.start(pull)
			}
			if _, err := victim.read(); !errors.Is(err, io.EOF) {
				t.Fatalf("the connection gave %v, want it closed", err)
			}

			f.send("orders", "second")
			same(t, "messages", len(f.records(f.ok(pullRequest("orders", "0")))), 2)
			must(t, f.b.Close())
			same(t, "panics logged", log.count(`panic="a bug"`), 1)
			same(t, "stacks logged", log.count("panics_test.go"), 1)
		})
	}
}

func TestAPanicDoesNotEndBackgroundWork(t *testing.T) {
	var log logBuffer
	f := newFixture(t, log.option, realTime)
	runs := make(chan struct{})
	f.b.every("test", time.Millisecond, func() {
		select {
		case runs <- struct{}{}:
			panic("a bug")
		case <-f.b.stop:
		}
	})
	<-runs
	<-runs
	if log.count("job=test") == 0 {
		t.Error("the panic was not logged")
	}
}

func TestAPanicKeepsARetry(t *testing.T) {
	var log logBuffer
	withoutStore := &Broker{}
	log.option(&withoutStore.opts)
	results := releaser{withoutStore}.Deliver(t.Context(), delay.Batch{Messages: make([]delay.Message, 1)})
	same(t, "status", results[0].Status, delay.Unavailable)
	same(t, "panics logged", log.count("recovered from a panic"), 1)
}

// The limit is on each message, so a client must not be able to vary the message.
func TestAClientCannotFloodTheLog(t *testing.T) {
	const requests = 500
	var log logBuffer
	limited := loglimit.New(slog.NewTextHandler(&log, nil))
	f := newFixture(t, func(o *Options) { o.Logger = slog.New(limited) })
	for i := range requests {
		f.want(pullRequest("orders", fmt.Sprint("wrong-", i)), codec.SystemError, "")
	}
	limited.Flush()
	if lines := log.count("refused a request"); lines == 0 || lines > requests/5 {
		t.Errorf("%d wrong requests wrote %d lines", requests, lines)
	}
}
