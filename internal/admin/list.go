package admin

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
	"github.com/tminus-mq/tminus/internal/policy"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

func newQuery(f adminapi.Filter) (pending.Query, error) {
	q, err := pending.NewQuery(f)
	if err != nil {
		return q, badRequest(err)
	}
	return q, nil
}

func queryOf(r exchange) (pending.Query, error) {
	f, err := adminapi.ParseFilter(r.query)
	if err != nil {
		return pending.Query{}, badRequest(err)
	}
	return newQuery(f)
}

func formatCursor(p delay.Position) string {
	if p == (delay.Position{}) {
		return ""
	}
	return fmt.Sprintf("%x-%x", p.Due, uint64(p.ID))
}

func parseCursor(cursor string) (delay.Position, error) {
	first, second, _ := strings.Cut(cursor, "-")
	due, _ := strconv.ParseUint(first, 16, 62) // what does not parse fails the comparison
	id, _ := strconv.ParseUint(second, 16, 64)
	p := delay.Position{Due: int64(due), ID: delay.ID(id)}
	if formatCursor(p) != cursor {
		return p, refuse(http.StatusBadRequest,
			"%.60q is not a cursor; pass on the last answer's next, or leave it out to start", cursor)
	}
	return p, nil
}

func (cfg Config) summarize(h *hold.Held) adminapi.Message {
	send := &h.Envelope.Send
	m := adminapi.Message{
		ID: h.Envelope.ID, UniqueKey: h.Envelope.UniqueKey(), Timer: h.Timer,
		Topic: h.Lane.Topic, Broker: h.Lane.Broker, Queue: h.Lane.Queue, Level: h.Lane.Level,
		State: pending.StateName(h.State), Paused: cfg.Pending.Schedule.IsPaused(h.Lane.Topic),
		Due: adminapi.Time(h.Due), Accepted: adminapi.Time(h.Accepted),
		Keys: policy.SplitKeys(send.Properties.Get(codec.PropertyKeys)), Tag: send.Properties.Get(codec.PropertyTags),
		Size: len(send.Body), Remark: h.Remark, MaybeSent: h.MaybeSent,
	}
	if h.Unreadable != nil {
		m.Remark = h.Unreadable.Error()
	}
	return m
}

func (cfg Config) list(r exchange) error {
	q, err := queryOf(r)
	if err != nil {
		return err
	}
	limit, err := number(r, "limit", defaultPage, maxPage)
	if err != nil {
		return err
	}
	after, err := parseCursor(r.query.Get("cursor"))
	if err != nil {
		return err
	}
	page := adminapi.Page{Messages: []adminapi.Message{}, Now: cfg.now()}
	for h, err := range cfg.Pending.Messages(r.Context(), q, after, limit+1) {
		if err != nil {
			return err
		} else if len(page.Messages) == limit {
			page.Next = formatCursor(after)
			break
		}
		page.Messages = append(page.Messages, cfg.summarize(&h))
		after = h.Position
	}
	return r.ok(page)
}

func (cfg Config) count(r exchange) error {
	q, err := queryOf(r)
	if err != nil {
		return err
	}
	answer := adminapi.Count{Now: cfg.now()}
	if answer.Count, answer.Unconfirmed, err = cfg.Pending.Count(r.Context(), q); err != nil {
		return err
	}
	return r.ok(answer)
}
