package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
)

const (
	// maxEdited bounds the messages that one id may change, as each has a result.
	maxEdited = 10_000
	editors   = 16
)

func (cfg Config) edit(verb adminapi.Verb) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		request, err := decode[adminapi.Edit](w, r)
		if err != nil {
			return err
		}
		newDue, err := cfg.timing(verb, request)
		if err != nil {
			return err
		}
		q, most := hold.Query{Key: strings.TrimSpace(r.PathValue("id")), Topic: strings.TrimSpace(request.Topic)}, defaultPage
		if verb == adminapi.Retry {
			q.State = delay.Parked
		}
		if request.All {
			most = maxEdited
		}
		found, err := cfg.find(r.Context(), q, most)
		switch {
		case err != nil:
			return err
		case len(found) > maxEdited:
			return refuse(http.StatusBadRequest, "more than %d messages have the key %.200q, which is the limit for one change; narrow it by topic, or purge by key", maxEdited, q.Key)
		case len(found) == 0 || len(found) > 1 && !request.All:
			return cfg.notOne(w, q, found, `, so nothing was changed; name one by its TMINUS_ID, or ask for all (--all, or "all":true)`)
		}
		dues := make([]time.Time, len(found))
		for i := 0; i < len(found) && newDue != nil; i++ {
			dues[i] = newDue(found[i].Due.Time())
			if err := cfg.Hold.CheckDue(dues[i]); err != nil {
				return err
			}
		}

		answer := adminapi.Results{Results: make([]adminapi.Result, len(found)), Now: cfg.now()}
		var all errgroup.Group
		all.SetLimit(editors)
		for i := range found {
			all.Go(func() error {
				answer.Results[i] = cfg.apply(r, verb, found[i], dues[i])
				return nil
			})
		}
		_ = all.Wait() // each result has its own outcome
		return respond(w, conclude(&answer), answer)
	}
}

// timing returns what gives a message's new due time from its old, or nil if the verb sets none.
func (cfg Config) timing(verb adminapi.Verb, e adminapi.Edit) (func(time.Time) time.Time, error) {
	given := 0
	for _, is := range []bool{e.Due != 0, e.Delay != "", e.By != ""} {
		if is {
			given++
		}
	}
	switch {
	case verb != adminapi.Reschedule && given == 0:
		return nil, nil
	case verb != adminapi.Reschedule:
		return nil, refuse(http.StatusBadRequest, "%s takes no time; leave it out, or reschedule", verb)
	case given != 1:
		return nil, refuse(http.StatusBadRequest, `give one of due, delay and by, like {"delay":"30m"}`)
	case e.Due != 0:
		return func(time.Time) time.Time { return e.Due.Time() }, nil
	}
	d, err := adminapi.ParseShift(e.Delay + e.By)
	if err != nil {
		return nil, badRequest(err)
	} else if e.By != "" {
		return func(old time.Time) time.Time { return old.Add(d) }, nil
	}
	due := cfg.Hold.FromNow(d)
	return func(time.Time) time.Time { return due }, nil
}

// apply goes on if the client leaves, so that the log tells what happened.
func (cfg Config) apply(r *http.Request, verb adminapi.Verb, m match, due time.Time) adminapi.Result {
	ctx, result, h := context.WithoutCancel(r.Context()), adminapi.Result{Message: m.Message}, &m.held
	var err error
	switch verb {
	case adminapi.Cancel:
		result.Outcome, err = adminapi.Cancelled, cfg.Hold.Cancel(ctx, h.ID)
	case adminapi.Reschedule:
		result.Outcome, err = adminapi.Rescheduled, cfg.Hold.Reschedule(ctx, h, due)
	case adminapi.Release, adminapi.Retry:
		result.Outcome, err = adminapi.Released, cfg.Hold.Release(ctx, h)
	}
	switch {
	case err != nil:
		result.Outcome, result.Note = outcomeOf(err)
	case result.Outcome == adminapi.Released && m.Paused:
		result.Note = "its topic is paused, so it goes when that is resumed"
	case result.Outcome != adminapi.Released && m.State != adminapi.Parked && !m.Paused && m.Due <= cfg.now():
		result.Note = "it was already due: if a send of it lost its reply, or tminus crashed during one, the broker may have a copy"
	}
	if err == nil {
		result.Message.Due, result.Message.Level, result.Message.State, result.Message.Remark = adminapi.Time(h.Due), h.Lane.Level, states[h.State], h.Remark
	}
	if err == nil || result.Outcome == adminapi.Unknown {
		cfg.changed(r, string(verb), slog.String("outcome", string(result.Outcome)), slog.String("id", m.ID), slog.String("topic", m.Topic),
			slog.String("keys", fmt.Sprintf("%.200s", strings.Join(m.Keys, " "))), slog.String("was_due", m.Due.String()), slog.String("due", result.Message.Due.String()))
	}
	return result
}

func outcomeOf(err error) (adminapi.Outcome, string) {
	switch {
	case errors.Is(err, delay.ErrTooLate):
		return adminapi.TooLate, "too late: it is being delivered"
	case errors.Is(err, delay.ErrNotFound):
		return adminapi.NotFound, "not found: it has just been delivered or cancelled"
	}
	return adminapi.Unknown, fmt.Sprintf("the store failed, so the change may or may not have been made: %v; look the message up", err)
}

var failedOutcomes = map[adminapi.Outcome]int{
	adminapi.TooLate: http.StatusConflict, adminapi.NotFound: http.StatusNotFound, adminapi.Unknown: http.StatusServiceUnavailable,
}

// conclude sums the results up, and returns the status.
func conclude(answer *adminapi.Results) int {
	status, failed := http.StatusOK, 0
	answer.Outcome = answer.Results[0].Outcome
	for _, result := range answer.Results {
		if failedOutcomes[result.Outcome] == 0 {
			continue
		}
		if failed++; failed == 1 {
			status, answer.Outcome, answer.Error = failedOutcomes[result.Outcome], result.Outcome, result.Note
		}
	}
	if failed > 0 && len(answer.Results) > 1 {
		answer.Error = fmt.Sprintf("%d of the %d were changed; for the first of the rest, %s", len(answer.Results)-failed, len(answer.Results), answer.Error)
	}
	return status
}
