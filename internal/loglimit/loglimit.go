// Package loglimit keeps a line that repeats from flooding the log. Start with [New].
package loglimit

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// After its burst, a message gets one line in each period.
	period = time.Second
	// warningBurst is for warnings and errors.
	warningBurst = 10
	// infoBurst lets a start name every broker of a large cluster.
	infoBurst = 200
	// maxMessages bounds the memory. Messages beyond so many share one allowance.
	maxMessages = 1000
)

// Handler limits the lines of each message. Of the lines that are over the limit, it writes the
// latest once the period is over, with the number of the others under the key "left_out".
type Handler struct {
	next slog.Handler
	*limits
}

// limits is shared by a handler and all that derive from it.
type limits struct {
	exempt []string

	mu       sync.Mutex
	messages map[string]*allowance
}

type allowance struct {
	limiter *rate.Limiter
	over    int // lines that came since the last one written
	latest  slog.Record
	next    slog.Handler // of the latest
}

// New returns a handler that writes to next. It never limits the exempt messages.
func New(next slog.Handler, exempt ...string) *Handler {
	return &Handler{next: next, limits: &limits{exempt: exempt, messages: map[string]*allowance{}}}
}

// Enabled implements [slog.Handler].
func (h *Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &Handler{next: h.next.WithAttrs(attrs), limits: h.limits}
}

// WithGroup implements [slog.Handler].
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{next: h.next.WithGroup(name), limits: h.limits}
}

// Handle implements [slog.Handler].
func (h *Handler) Handle(ctx context.Context, r slog.Record) error {
	if slices.Contains(h.exempt, r.Message) || h.allow(r) {
		return h.next.Handle(ctx, r)
	}
	return nil
}

// allow reports whether r may be written now. If not, it keeps r for later.
func (h *Handler) allow(r slog.Record) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	a := h.allowanceOf(r)
	if a.over == 0 {
		wait := a.limiter.Reserve().Delay()
		if wait == 0 {
			return true
		}
		time.AfterFunc(wait, func() { h.writeLatest(a) })
	}
	a.over++
	a.latest = r.Clone()
	a.next = h.next
	return false
}

func (l *limits) allowanceOf(r slog.Record) *allowance {
	key := r.Level.String() + " " + r.Message
	if l.messages[key] == nil && len(l.messages) >= maxMessages {
		key = ""
	}
	if l.messages[key] == nil {
		burst := infoBurst
		if r.Level >= slog.LevelWarn {
			burst = warningBurst
		}
		l.messages[key] = &allowance{limiter: rate.NewLimiter(rate.Every(period), burst)}
	}
	return l.messages[key]
}

func (l *limits) writeLatest(a *allowance) {
	l.mu.Lock()
	kept := *a
	*a = allowance{limiter: a.limiter}
	l.mu.Unlock()

	if kept.over == 0 {
		return
	}
	if kept.over > 1 {
		kept.latest.AddAttrs(slog.Int("left_out", kept.over-1))
	}
	_ = kept.next.Handle(context.Background(), kept.latest) // there is nowhere to report a failure
}

// Flush writes the lines that are being kept for later. Call it before the program ends.
func (h *Handler) Flush() {
	h.mu.Lock()
	all := slices.Collect(maps.Values(h.messages))
	h.mu.Unlock()
	for _, a := range all {
		h.writeLatest(a)
	}
}
