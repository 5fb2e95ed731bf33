package pending

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// Query selects held messages. Zero fields match everything. Times are epoch milliseconds.
type Query struct {
	Topic string
	// Key is any id that a user may have: one of KEYS, the UNIQ_KEY, the TMINUS_ID, or a timer's name.
	Key         string
	Level       int
	State       delay.State
	From, Until int64 // the earliest and the latest due time
}

// filter leaves out the earliest due time, which a store takes as a position.
func (q Query) filter() delay.Filter {
	return delay.Filter{Topic: q.Topic, Key: q.Key, Level: q.Level, State: q.State, Until: q.Until}
}

// needsLanes is false for a query that a store answers from an index.
func (q Query) needsLanes() bool { return q.Key == "" && q.State != delay.InFlight }

// matches leaves the key out, which never changes.
func (q Query) matches(h *delay.Entry) bool {
	return (q.Topic == "" || q.Topic == h.Lane.Topic) && (q.Level == 0 || q.Level == h.Lane.Level) &&
		(q.State == 0 || q.State == h.State) && (q.From == 0 || h.Due >= q.From) && (q.Until == 0 || h.Due <= q.Until)
}

var states = [...]adminapi.State{
	delay.Waiting: adminapi.Waiting, delay.InFlight: adminapi.InFlight, delay.Parked: adminapi.Parked,
	delay.UnconfirmedCopy: adminapi.Unconfirmed,
}

// StateName returns a state as the API has it.
func StateName(s delay.State) adminapi.State { return states[s] }

// NewQuery checks a filter.
func NewQuery(f adminapi.Filter) (Query, error) {
	q := Query{
		Topic: strings.TrimSpace(f.Topic), Key: strings.TrimSpace(f.Key), Level: f.Level, From: int64(f.DueAfter),
		Until: int64(f.DueBefore),
	}
	if f.State != "" {
		state, err := adminapi.ParseState(string(f.State))
		if err != nil {
			return q, err
		}
		q.State = delay.State(slices.Index(states[:], state))
	}
	const farOff = 1 << 48 // beyond the year 9999
	switch {
	case q.Level < 0 || q.Level > delay.MaxLevels:
		return q, fmt.Errorf("level is %d, and must be from 1 to %d", q.Level, delay.MaxLevels)
	case min(q.From, q.Until) < 0 || max(q.From, q.Until) > farOff:
		return q, fmt.Errorf(
			"the due times are from %s to %s; give times from 1970 to 9999, in milliseconds if as numbers", f.DueAfter,
			f.DueBefore)
	case q.Until != 0 && q.From > q.Until:
		return q, fmt.Errorf("nothing is due after %s and before %s; swap the two", f.DueAfter, f.DueBefore)
	}
	return q, nil
}
