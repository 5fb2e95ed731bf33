package admin

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
)

func (cfg Config) topics(w http.ResponseWriter, r *http.Request) error {
	sum, err := cfg.Hold.Summary(r.Context())
	if err != nil {
		return err
	}
	answer := adminapi.Topics{Topics: []adminapi.Topic{}, Now: cfg.now()}
	for _, name := range slices.Sorted(maps.Keys(sum.Topics)) {
		answer.Topics = append(answer.Topics, adminapi.Topic{Topic: name, Paused: cfg.Hold.IsPaused(name), Totals: totalsOf(sum.Topics[name])})
	}
	return respond(w, http.StatusOK, answer)
}

func (cfg Config) setPaused(paused bool) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		topic := strings.TrimSpace(r.PathValue("topic"))
		if err := hold.CheckTopic(topic); err != nil {
			return badRequest(err)
		}
		changed, err := cfg.Hold.SetPaused(context.WithoutCancel(r.Context()), topic, paused)
		if errors.Is(err, hold.ErrTooManyPaused) {
			return err
		} else if changed {
			cfg.changed(r, map[bool]string{true: "pause", false: "resume"}[paused], slog.String("topic", topic), slog.Bool("confirmed", err == nil))
		}
		var sum hold.Summary
		if err == nil {
			sum, err = cfg.Hold.Summary(r.Context())
		}
		if err != nil {
			return refuse(http.StatusServiceUnavailable, "the store failed, so the change may or may not have been made: %v; it is safe to repeat", err)
		}
		return respond(w, http.StatusOK, adminapi.Switched{
			Topic: adminapi.Topic{Topic: topic, Paused: paused, Totals: totalsOf(cmp.Or(sum.Topics[topic], &hold.Totals{}))}, Changed: changed,
		})
	}
}
