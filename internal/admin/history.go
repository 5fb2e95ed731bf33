package admin

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/tminus-mq/tminus/internal/history"
)

func (cfg Config) history(r exchange) error {
	id := strings.TrimSpace(r.query.Get("id"))
	if id == "" {
		return refuse(http.StatusBadRequest, "id is missing; give a message id, a TMINUS_ID, a key or a timer's name")
	}
	limit, err := number(r, "limit", defaultPage, maxPage)
	if err != nil {
		return err
	}
	answer, err := cfg.Pending.History(r.Context(), id, strings.TrimSpace(r.query.Get("topic")), limit)
	if err != nil {
		return err
	}
	return r.ok(answer)
}

// actor is who the history says has made a change. The token belongs to no account.
func (r exchange) actor(how history.Protocol) history.Actor {
	address, _ := netip.ParseAddrPort(r.RemoteAddr) // zero if it is not TCP's
	return history.Actor{Protocol: how, Address: address}
}
