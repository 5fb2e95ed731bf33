package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/inflate"
	"github.com/tminus-mq/tminus/internal/pending"
)

// match is a message that an id names. It keeps no body.
type match struct {
	adminapi.Message
	entry delay.Entry
}

// find returns up to one more than most. Unconfirmed copies have been delivered, so it returns
// them only if nothing else matches.
func (cfg Config) find(ctx context.Context, q pending.Query, most int) ([]match, error) {
	if q.Key == "" {
		return nil, refuse(http.StatusBadRequest, "the id is empty; give a message id, a TMINUS_ID, a key or a name")
	}
	var found, copies []match
	seen := map[delay.ID]bool{}
	for h, err := range cfg.Pending.Messages(ctx, q, delay.Position{}, most+1) {
		switch {
		case err != nil:
			return nil, err
		case seen[h.ID]: // it was postponed meanwhile
		case h.State != delay.UnconfirmedCopy:
			seen[h.ID] = true
			found = append(found, match{cfg.summarize(&h), h.Entry})
		case len(copies) < most:
			copies = append(copies, match{cfg.summarize(&h), h.Entry})
		}
		if len(found) > most {
			break
		}
	}
	if len(found) == 0 {
		return copies, nil
	}
	return found, nil
}

// notOne answers for an id that names no message, or several.
func (cfg Config) notOne(r exchange, q pending.Query, found []match, remedy string) error {
	answer := adminapi.Results{Outcome: adminapi.NotFound, Results: []adminapi.Result{}, Now: cfg.now()}
	if len(found) == 0 {
		answer.Ended = cfg.Pending.Ending(r.Context(), q.Key, q.Topic)
		answer.Error = adminapi.NoMatch(q.Key, q.Topic, q.State == delay.Parked, answer.Ended)
		return respond(r.w, http.StatusNotFound, answer)
	}
	count := strconv.Itoa(len(found))
	if len(found) > defaultPage {
		count = fmt.Sprint("more than ", defaultPage)
		found = found[:defaultPage]
	}
	for _, m := range found {
		answer.Results = append(answer.Results, adminapi.Result{Outcome: adminapi.Ambiguous, Message: m.Message})
	}
	answer.Outcome = adminapi.Ambiguous
	answer.Error = fmt.Sprintf("%s messages have the key %.200q%s", count, q.Key, remedy)
	return respond(r.w, http.StatusConflict, answer)
}

func (cfg Config) show(r exchange) error {
	q := pending.Query{Key: strings.TrimSpace(r.PathValue("id")), Topic: strings.TrimSpace(r.query.Get("topic"))}
	found, err := cfg.find(r.Context(), q, defaultPage)
	if err != nil {
		return err
	} else if len(found) != 1 {
		return cfg.notOne(r, q, found, "; name one by its TMINUS_ID")
	}
	h, err := cfg.Pending.Schedule.Get(r.Context(), found[0].entry.ID)
	if errors.Is(err, delay.ErrNotFound) {
		return cfg.notOne(r, q, nil, "")
	} else if err != nil {
		return err
	}
	send := &h.Envelope.Send
	d := adminapi.Detail{
		Message: cfg.summarize(&h), Group: send.Group, AccessKey: h.Envelope.AccessKey,
		Born: adminapi.Time(send.BornTime), Properties: pending.PropertyMap(send.Properties),
	}
	body, err := inflate.Body(send.SysFlag, send.Body)
	if err != nil {
		body = send.Body
		d.BodyNote = "shown as it was sent: it is marked as compressed, but " + err.Error()
	} else {
		d.Compression = inflate.Name(send.SysFlag)
	}
	if utf8.Valid(body) {
		d.Body = string(body)
	} else {
		d.Binary = body
	}
	return r.ok(d)
}
