package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/hold"
)

// AdvanceFunc moves the test clock, waits for what fell due to be delivered, and
// returns how far the clock has been moved in all.
type AdvanceFunc func(ctx context.Context, by time.Duration) (offset time.Duration, err error)

func (cfg Config) advanceClock(w http.ResponseWriter, r *http.Request) {
	if cfg.Advance == nil {
		fail(w, http.StatusForbidden, "the clock cannot be moved; start tminus with --test-clock")
		return
	}
	var request struct {
		By string `json:"by"`
	}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4096)).Decode(&request); err != nil || request.By == "" {
		fail(w, http.StatusBadRequest, `the body must be JSON that names a duration, like {"by":"30m"}`)
		return
	}
	by, err := delay.ParseDuration(request.By)
	if err != nil {
		fail(w, http.StatusBadRequest, err.Error())
		return
	}
	switch offset, err := cfg.Advance(r.Context(), by); {
	case errors.Is(err, hold.ErrAdvance):
		fail(w, http.StatusBadRequest, err.Error())
	case err != nil:
		fail(w, http.StatusServiceUnavailable, err.Error())
	default:
		respond(w, http.StatusOK, struct {
			Offset   string `json:"offset"`
			OffsetMs int64  `json:"offset_ms"`
		}{delay.FormatDuration(offset), offset.Milliseconds()})
	}
}
