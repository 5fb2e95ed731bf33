package admin

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/pending"
)

// errOnlyCopies answers a bulk change or an export that asks for unconfirmed copies alone.
var errOnlyCopies = refuse(http.StatusConflict, "too late: unconfirmed messages have been delivered, and their "+
	"copies are kept only in case the broker loses them; they go by themselves, and cannot be purged or exported")

func (cfg Config) purge(r exchange) error {
	request, err := decode[adminapi.Purge](r)
	if err != nil {
		return err
	}
	p := pending.Purge{AcceptedBy: int64(cfg.now()), By: r.actor(history.API)}
	bulk := adminapi.Bulk{Filter: request.Filter, All: request.All, Limit: request.Limit}
	bulk.Cursor, p.InFlight = cutInFlight(request.Cursor)
	if p.Stretch, err = newStretch(bulk, "cancel every held"); err != nil {
		return err
	}
	if request.AcceptedBy != 0 {
		p.AcceptedBy = min(p.AcceptedBy, int64(request.AcceptedBy))
	}
	err = cfg.Pending.Purge(r.Context(), &p)
	cfg.changed(r, "purge", "filter", request.Values().Encode(),
		"cancelled", p.Cancelled, "too_late", p.TooLate, "maybe_sent", p.MaybeSent,
		"finished", err == nil && p.After == delay.Position{})
	if errors.Is(err, delay.ErrChanged) {
		err = refuse(http.StatusConflict, "the purge stopped at a message that is being rescheduled: %v", err)
	} else if err != nil {
		err = refuse(http.StatusServiceUnavailable,
			"the store failed, so more may have been cancelled than are counted: %v; it is safe to repeat", err)
	}
	status, failure := judge(err)
	p.Failure = failure
	p.Next = formatCursor(p.After)
	for _, id := range p.InFlight {
		p.Next += "." + strconv.FormatUint(uint64(id), 16)
	}
	return respond(r.w, status, p.Purged)
}

// cutInFlight takes the ids off the end of a purge's cursor. It leaves a bad cursor whole, for parseCursor to refuse.
func cutInFlight(cursor string) (position string, inFlight []delay.ID) {
	parts := strings.Split(cursor, ".")
	for _, text := range parts[1:] {
		id, err := strconv.ParseUint(text, 16, 64)
		if err != nil || parts[0] == "" {
			return cursor, nil
		}
		inFlight = append(inFlight, delay.ID(id))
	}
	return parts[0], inFlight
}
