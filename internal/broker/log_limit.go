package broker

import (
	"context"
	"log/slog"
	"sync"

	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/delay"
)

// A line may be logged logBurst times at once, and then once a second.
const logBurst = 10

// limitedHandler limits how often each warning or error is logged, so that neither a client nor a
// failing disk can fill the log. A line that repeats does not hide the other lines.
type limitedHandler struct {
	slog.Handler
	limits *logLimits
}

type logLimits struct {
	clock delay.Clock

	mu    sync.Mutex
	lines map[string]*logLine // by message. Messages are constants, so there are few
}

type logLine struct {
	limiter *rate.Limiter
	skipped int // since it was last logged
}

func limitLog(logger *slog.Logger, clock delay.Clock) *slog.Logger {
	return slog.New(limitedHandler{logger.Handler(), &logLimits{clock: clock, lines: map[string]*logLine{}}})
}

func (h limitedHandler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelWarn {
		skipped, ok := h.limits.allow(record.Message)
		if !ok {
			return nil
		}
		if skipped > 0 {
			record = record.Clone()
			record.AddAttrs(slog.Int("skipped", skipped))
		}
	}
	return h.Handler.Handle(ctx, record)
}

func (h limitedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return limitedHandler{h.Handler.WithAttrs(attrs), h.limits}
}

func (h limitedHandler) WithGroup(name string) slog.Handler {
	return limitedHandler{h.Handler.WithGroup(name), h.limits}
}

// allow reports whether a line may be logged now, and how often it was skipped before.
func (l *logLimits) allow(message string) (skipped int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := l.lines[message]
	if line == nil {
		line = &logLine{limiter: rate.NewLimiter(1, logBurst)}
		l.lines[message] = line
	}
	if !line.limiter.AllowN(l.clock.Now(), 1) {
		line.skipped++
		return 0, false
	}
	skipped = line.skipped
	line.skipped = 0
	return skipped, true
}
