package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
)

// AdvanceFunc moves the test clock, waits for what fell due to be delivered, and
// returns how far the clock has been moved in all.
type AdvanceFunc func(ctx context.Context, by time.Duration) (offset time.Duration, err error)

type advance struct {
	By string `json:"by"`
}

type advanced struct {
	Offset   string `json:"offset"`
	OffsetMs int64  `json:"offset_ms"`
}

func (cfg Config) advanceClock(r exchange) error {
	if cfg.Advance == nil {
		return refuse(http.StatusForbidden, "the clock cannot be moved; start tminus with --test-clock")
	}
	request, err := decode[advance](r)
	if err != nil {
		return err
	} else if request.By == "" {
		return refuse(http.StatusBadRequest, `the body must name a duration, like {"by":"30m"}`)
	}
	by, err := delay.ParseDuration(request.By)
	if err != nil {
		return badRequest(err)
	}
	offset, err := cfg.Advance(r.Context(), by)
	if errors.Is(err, hold.ErrAdvance) {
		return err
	}
	cfg.changed(r, "advance the clock", "offset", delay.FormatDuration(offset))
	if err != nil {
		return refusal{err, http.StatusServiceUnavailable}
	}
	return r.ok(advanced{delay.FormatDuration(offset), offset.Milliseconds()})
}
