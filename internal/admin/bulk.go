package admin

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
	"github.com/tminus-mq/tminus/internal/policy"
)

// newStretch is given what the request would do to every message, for the error.
func newStretch(request adminapi.Bulk, verb string) (st pending.Stretch, err error) {
	st.Limit = request.Limit
	st.Query, err = newQuery(request.Filter)
	switch {
	case err != nil:
	case st.Query == pending.Query{} && !request.All:
		err = refuse(http.StatusBadRequest, `there is no filter; give one, or "all":true to %s message`, verb)
	case st.Query.State == delay.UnconfirmedCopy:
		err = errOnlyCopies
	case st.Limit < 0:
		err = refuse(http.StatusBadRequest, "limit is %d; give 1 or more, or leave it out", st.Limit)
	default:
		st.After, err = parseCursor(request.Cursor)
	}
	return st, err
}

// inBulk runs one stretch of a change, and answers with its progress. An empty name keeps it out of the log.
func (cfg Config) inBulk(
	r exchange, name string, request adminapi.Bulk, st pending.Stretch, run func(*pending.Bulk) error,
) error {
	b := pending.Bulk{Stretch: st, By: r.actor(history.API)}
	err := run(&b)
	switch {
	case errors.Is(err, pending.ErrBadMove):
		return badRequest(err)
	case errors.Is(err, hold.ErrInDoubt):
		err = refuse(http.StatusServiceUnavailable,
			"the handover has stopped, because %v; run it again when that is mended", err)
	case err != nil:
		err = refuse(http.StatusServiceUnavailable,
			"the store failed, so more may have been changed than are counted: %v; it is safe to repeat", err)
	}
	if name != "" {
		cfg.changed(r, name, "filter", request.Values().Encode(), "changed", b.Changed, "maybe_sent", b.MaybeSent,
			"finished", err == nil && b.After == delay.Position{})
	}
	status, failure := judge(err)
	b.Failure = failure
	b.Next = formatCursor(b.After)
	return respond(r.w, status, b.Progress)
}

func (cfg Config) retryAll(r exchange) error {
	request, err := decode[adminapi.Bulk](r)
	if err != nil {
		return err
	}
	st, err := newStretch(request, "retry every parked")
	if err != nil {
		return err
	}
	if st.Query.State != 0 && st.Query.State != delay.Parked {
		return refuse(http.StatusBadRequest, "state is %s, and only parked messages are retried; leave it out",
			request.State)
	}
	return cfg.inBulk(r, "retry", request, st, func(b *pending.Bulk) error {
		return cfg.Pending.RetryAll(r.Context(), b)
	})
}

func (cfg Config) move(r exchange) error {
	request, err := decode[adminapi.Move](r)
	if err != nil {
		return err
	}
	from := strings.TrimSpace(request.From)
	to := strings.TrimSpace(request.To)
	if from == "" || to == "" {
		return refuse(http.StatusBadRequest,
			`name both brokers, like {"from_broker":"broker-a","to_broker":"broker-b"}`)
	}
	request.All = true // the broker is a filter
	st, err := newStretch(request.Bulk, "")
	if err != nil {
		return err
	}
	cfg.Logger = cfg.Logger.With("from_broker", from, "to_broker", to)
	return cfg.inBulk(r, "move", request.Bulk, st, func(b *pending.Bulk) error {
		return cfg.Pending.MoveAll(r.Context(), b, from, to)
	})
}

func (cfg Config) handOver(r exchange) error {
	request, err := decode[adminapi.Handover](r)
	if err != nil {
		return err
	}
	st, err := newStretch(request.Bulk, "hand over every held")
	if err != nil {
		return err
	}
	if cfg.Embedded {
		return refuse(http.StatusConflict, "the embedded broker stops with tminus, so it cannot take messages over; "+
			"move them to a cluster with tminus bridge")
	}
	h := hold.Handover{DryRun: request.DryRun}
	if h.MaxLate, err = delay.ParseDuration(cmp.Or(request.MaxLate, "1m")); err != nil {
		return refuse(http.StatusBadRequest, "max_late: %v", err)
	}
	if h.MaxLate < policy.TimerTick {
		return refuse(http.StatusBadRequest, "the lateness allowed is %s, and a broker needs at least %s; allow more",
			delay.FormatDuration(h.MaxLate), delay.FormatDuration(policy.TimerTick))
	}
	name := "handover"
	if h.DryRun {
		name = ""
	}
	return cfg.inBulk(r, name, request.Bulk, st, func(b *pending.Bulk) error {
		return cfg.Pending.HandOverAll(r.Context(), b, cfg.Hold, h)
	})
}
