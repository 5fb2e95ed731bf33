package admin

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
)

func (cfg Config) topics(r exchange) error {
	topics, err := cfg.Pending.Topics(r.Context())
	if err != nil {
		return err
	}
	answer := adminapi.Topics{Topics: []adminapi.Topic{}, Now: cfg.now()}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		answer.Topics = append(answer.Topics, adminapi.Topic{
			Topic: name, Paused: cfg.Pending.Schedule.IsPaused(name), Totals: *topics[name],
		})
	}
	return r.ok(answer)
}

func (cfg Config) setPaused(paused bool) handler {
	return func(r exchange) error {
		topic := strings.TrimSpace(r.PathValue("topic"))
		if err := pending.CheckTopic(topic); err != nil {
			return badRequest(err)
		}
		changed, err := cfg.Pending.Schedule.SetPaused(context.WithoutCancel(r.Context()), topic, paused)
		if errors.Is(err, hold.ErrTooManyPaused) {
			return err
		} else if changed {
			cfg.changed(r, map[bool]string{true: "pause", false: "resume"}[paused], "topic", topic,
				"confirmed", err == nil)
		}
		var totals adminapi.Totals
		if err == nil {
			totals, err = cfg.Pending.Total(r.Context(), topic, 0)
		}
		if err != nil {
			return refuse(http.StatusServiceUnavailable,
				"the store failed, so the change may or may not have been made: %v; it is safe to repeat", err)
		}
		answer := adminapi.Switched{Changed: changed}
		answer.Topic = adminapi.Topic{Topic: topic, Paused: paused, Totals: totals}
		if totals == (adminapi.Totals{}) {
			answer.Note = cfg.emptyTopicNote(r.Context(), topic)
		}
		return r.ok(answer)
	}
}

// emptyTopicNote warns of a name that may be misspelt. Such a topic is paused all the same,
// because it may be about to be created.
func (cfg Config) emptyTopicNote(ctx context.Context, topic string) string {
	ctx, cancel := context.WithTimeout(ctx, upstreamPatience)
	defer cancel()
	switch exists, err := cfg.Pending.Upstream.TopicExists(ctx, topic); {
	case err != nil:
		return "the topic holds nothing, and no name server has said whether it exists; check its name"
	case !exists:
		return "the topic is unknown to the upstream, and holds nothing; check its name"
	}
	return ""
}
