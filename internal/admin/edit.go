package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
)

const (
	// maxEdited bounds the messages that one id may change, as each has a result.
	maxEdited = 10_000

	// upstreamPatience is how long an answer waits for a name server, to say what will happen.
	upstreamPatience = time.Second
)

func (cfg Config) edit(verb adminapi.Verb) handler {
	return func(r exchange) error {
		request, err := decode[adminapi.Edit](r)
		if err != nil {
			return err
		}
		newDue, err := cfg.timing(verb, request)
		if err != nil {
			return err
		}
		q := pending.Query{Key: strings.TrimSpace(r.PathValue("id")), Topic: strings.TrimSpace(request.Topic)}
		most := defaultPage
		if verb == adminapi.Retry {
			q.State = delay.Parked
		}
		if request.All {
			most = maxEdited
		}
		found, err := cfg.find(r.Context(), q, most)
		if err == nil && len(found) == 0 && verb == adminapi.Retry {
			copies := q
			copies.State = delay.UnconfirmedCopy
			found, err = cfg.find(r.Context(), copies, most)
		}
		switch {
		case err != nil:
			return err
		case len(found) > 0 && found[0].State == adminapi.Unconfirmed:
			return cfg.onlyCopies(r, found)
		case len(found) > maxEdited:
			return refuse(http.StatusBadRequest,
				"more than %d messages have the key %.200q, which is the limit for one change; "+
					"narrow it by topic, or purge by key", maxEdited, q.Key)
		case len(found) == 0 || len(found) > 1 && !request.All:
			return cfg.notOne(r, q, found,
				`, so nothing was changed; name one by its TMINUS_ID, or ask for all (--all, or "all":true)`)
		}
		for i := 0; i < len(found) && newDue != nil; i++ {
			if request.IfDue != 0 && request.IfDue != found[i].Due {
				continue // its answer is the conflict
			}
			if err := cfg.Pending.CheckDue(newDue(found[i].Due.Time())); err != nil {
				return err
			}
		}

		answer := adminapi.Results{Results: make([]adminapi.Result, len(found)), Now: cfg.now()}
		asking, cancel := context.WithTimeout(r.Context(), upstreamPatience)
		defer cancel()
		// Each result has its own outcome, so there is no error.
		_ = hold.InParallel(context.WithoutCancel(r.Context()), len(found), func(_ context.Context, i int) error {
			answer.Results[i] = cfg.apply(asking, r, verb, found[i], request.IfDue, newDue)
			return nil
		})
		return respond(r.w, conclude(&answer), answer)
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
	case verb != adminapi.Reschedule && e.IfDue != 0:
		return nil, refuse(http.StatusBadRequest, "%s takes no if_due; leave it out, or reschedule", verb)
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
	due := cfg.Pending.Schedule.FromNow(d)
	return func(time.Time) time.Time { return due }, nil
}

// onlyCopies answers for an id that names nothing but unconfirmed copies.
func (cfg Config) onlyCopies(r exchange, copies []match) error {
	answer := adminapi.Results{Now: cfg.now()}
	for _, m := range copies {
		outcome, note := outcomeOf(delay.ErrTooLate, m.entry)
		answer.Results = append(answer.Results, adminapi.Result{Outcome: outcome, Message: m.Message, Note: note})
	}
	return respond(r.w, conclude(&answer), answer)
}

// apply goes on if the client leaves, so that the log tells what happened. asking bounds only
// the questions to the upstream that a note needs.
func (cfg Config) apply(
	asking context.Context, r exchange, verb adminapi.Verb, m match, ifDue adminapi.Time,
	newDue func(time.Time) time.Time,
) adminapi.Result {
	ctx := context.WithoutCancel(r.Context())
	result := adminapi.Result{Message: m.Message}
	by := r.actor(history.API)
	var edited hold.Edited
	var err error
	switch verb {
	case adminapi.Cancel:
		result.Outcome = adminapi.Cancelled
		edited, err = cfg.Pending.Schedule.Delete(ctx, m.entry, by)
	case adminapi.Reschedule:
		result.Outcome = adminapi.Rescheduled
		edited, err = cfg.Pending.Reschedule(ctx, m.entry, by, int64(ifDue), newDue)
	case adminapi.Release:
		result.Outcome = adminapi.Released
		edited, err = cfg.Pending.Release(ctx, m.entry, by)
	case adminapi.Retry:
		result.Outcome = adminapi.Released
		edited, err = cfg.Pending.Retry(ctx, m.entry, by)
	}
	result.Message.Due = adminapi.Time(edited.Is.Due)
	result.Message.Level = edited.Is.Lane.Level
	result.Message.State = pending.StateName(edited.Is.State)
	result.Message.Remark = edited.Is.Remark
	result.Message.MaybeSent = edited.Is.MaybeSent
	if err != nil {
		result.Outcome, result.Note = outcomeOf(err, edited.Is)
		if errors.Is(err, delay.ErrNotFound) {
			if ended := cfg.Pending.Ending(ctx, m.ID, ""); ended != nil {
				result.Note = "not found: " + ended.Ending()
			}
		}
	} else {
		result.Note = cfg.noteOn(asking, result.Outcome, edited.Is)
	}
	if err == nil || result.Outcome == adminapi.Unknown {
		cfg.changed(r, string(verb), "outcome", string(result.Outcome), "id", m.ID,
			"topic", m.Topic, "keys", fmt.Sprintf("%.200s", strings.Join(m.Keys, " ")),
			"was_due", adminapi.Time(edited.Was.Due).String(),
			"due", result.Message.Due.String(), "maybe_sent", edited.Is.MaybeSent)
	}
	return result
}

// noteOn says what the outcome of a successful edit alone would hide.
func (cfg Config) noteOn(ctx context.Context, outcome adminapi.Outcome, e delay.Entry) string {
	var notes []string
	if outcome == adminapi.Released {
		if obstacle := cfg.Pending.Obstacle(ctx, e); obstacle != "" {
			notes = append(notes, "it is due now, but "+obstacle)
		}
	}
	if outcome == adminapi.Rescheduled && cfg.Pending.Schedule.IsPaused(e.Lane.Topic) {
		notes = append(notes, "its topic is paused, so it does not go until that is resumed")
	}
	const maybeSent = "it may have been delivered already, because an earlier send of it was not confirmed"
	switch {
	case e.Reserved != 0:
		notes = append(notes, "a handover of it was not confirmed, so its broker may still deliver it at the old time")
	case e.MaybeSent && outcome == adminapi.Cancelled:
		notes = append(notes, maybeSent)
	case e.MaybeSent:
		notes = append(notes, maybeSent+", so it may arrive twice")
	}
	return strings.Join(notes, "; ")
}

// outcomeOf explains why the edit of a message failed.
func outcomeOf(err error, e delay.Entry) (adminapi.Outcome, string) {
	switch {
	case errors.Is(err, delay.ErrTooLate) && e.State == delay.UnconfirmedCopy:
		return adminapi.TooLate, "too late: it was delivered, and a copy is kept only in case the broker loses it: " +
			e.Remark
	case errors.Is(err, delay.ErrTooLate):
		return adminapi.TooLate, "too late: it is being delivered or handed over; " +
			"if the broker does not take it, it can be changed again"
	case errors.Is(err, delay.ErrNotFound):
		return adminapi.NotFound, "not found: it has just been delivered or cancelled"
	case errors.Is(err, delay.ErrChanged):
		return adminapi.Conflict, "nothing was done: " + err.Error()
	}
	return adminapi.Unknown, fmt.Sprintf(
		"the store failed, so the change may or may not have been made: %v; look the message up", err)
}

var failedOutcomes = map[adminapi.Outcome]int{
	adminapi.TooLate: http.StatusConflict, adminapi.NotFound: http.StatusNotFound,
	adminapi.Unknown:  http.StatusServiceUnavailable,
	adminapi.Conflict: http.StatusConflict,
}

// conclude sums the results up, and returns the status.
func conclude(answer *adminapi.Results) int {
	status, failed := http.StatusOK, 0
	answer.Outcome = answer.Results[0].Outcome
	for _, result := range answer.Results {
		if failedOutcomes[result.Outcome] == 0 {
			continue
		}
		failed++
		if failed == 1 {
			status = failedOutcomes[result.Outcome]
			answer.Outcome = result.Outcome
			answer.Error = result.Note
		}
	}
	if failed > 0 && len(answer.Results) > 1 {
		answer.Error = fmt.Sprintf("%d of the %d are known to be changed; for the first of the rest, %s",
			len(answer.Results)-failed, len(answer.Results), answer.Error)
	}
	return status
}
