package admin

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
)

// lookUp says what has become of some messages, without their bodies. It keeps the console's rows true.
func (cfg Config) lookUp(r exchange) error {
	ids := strings.Split(r.query.Get("ids"), ",")
	if len(ids) > defaultPage {
		return refuse(http.StatusBadRequest, "ids has %d entries, and the limit is %d; ask for fewer at a time",
			len(ids), defaultPage)
	}
	for i := range ids {
		ids[i] = strings.TrimSpace(ids[i])
		if _, err := hold.ParseID(ids[i]); err != nil {
			return refuse(http.StatusBadRequest, "%v; give TMINUS_IDs in ids, with commas between", err)
		}
	}

	held := make([]*adminapi.Message, len(ids))
	ended := make([]*adminapi.Event, len(ids))
	err := hold.InParallel(r.Context(), len(ids), func(ctx context.Context, i int) error {
		h, err := cfg.Pending.Schedule.Find(ctx, ids[i])
		if errors.Is(err, delay.ErrNotFound) {
			ended[i] = cfg.Pending.Ending(ctx, ids[i], "")
			return nil
		} else if err != nil {
			return err
		}
		held[i] = new(cfg.summarize(&h))
		return nil
	})
	if err != nil {
		return err
	}

	answer := adminapi.Lookup{Messages: []adminapi.Message{}, Ended: []adminapi.Event{}, Now: cfg.now()}
	for i := range ids {
		if held[i] != nil {
			answer.Messages = append(answer.Messages, *held[i])
		} else if ended[i] != nil {
			answer.Ended = append(answer.Ended, *ended[i])
		}
	}
	return r.ok(answer)
}
