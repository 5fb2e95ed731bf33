package adminapi

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// Filter selects held messages. Zero fields match everything, and both times are inclusive.
type Filter struct {
	Topic     string `json:"topic,omitempty"`
	Key       string `json:"key,omitempty"`
	Level     int    `json:"level,omitempty"`
	State     State  `json:"state,omitempty"`
	DueAfter  Time   `json:"due_after,omitempty"`
	DueBefore Time   `json:"due_before,omitempty"`
}

// FilterParameters are the names of a filter's fields in a URL.
var FilterParameters = []string{"topic", "key", "level", "state", "due_after", "due_before"}

// ParseState reads a state as people write it.
func ParseState(text string) (State, error) {
	switch s := State(strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(text)))); s {
	case Waiting, InFlight, Parked, Unconfirmed:
		return s, nil
	}
	return "", fmt.Errorf("%.40q is not a state; use waiting, in-flight, parked or unconfirmed", text)
}

// Values returns the filter as the parameters of a URL.
func (f Filter) Values() url.Values {
	v := url.Values{}
	set := func(name string, given bool, value string) {
		if given {
			v.Set(name, value)
		}
	}
	set("topic", f.Topic != "", f.Topic)
	set("key", f.Key != "", f.Key)
	set("level", f.Level != 0, strconv.Itoa(f.Level))
	set("state", f.State != "", string(f.State))
	set("due_after", f.DueAfter != 0, f.DueAfter.String())
	set("due_before", f.DueBefore != 0, f.DueBefore.String())
	return v
}

// ParseFilter is the reverse of [Filter.Values].
func ParseFilter(v url.Values) (f Filter, err error) {
	f.Topic = v.Get("topic")
	f.Key = v.Get("key")
	f.State = State(v.Get("state"))
	if text := strings.TrimSpace(v.Get("level")); text != "" {
		if f.Level, err = strconv.Atoi(text); err != nil || f.Level < 1 {
			return f, fmt.Errorf("level: %.40q is not a whole number from 1 up", text)
		}
	}
	for name, t := range map[string]*Time{"due_after": &f.DueAfter, "due_before": &f.DueBefore} {
		if text := v.Get(name); text != "" {
			if *t, err = ParseTime(text); err != nil {
				return f, fmt.Errorf("%s: %w", name, err)
			} else if *t == 0 { // which would be no bound
				return f, fmt.Errorf("%s is %.40q, the epoch; give a later time, or leave it out", name, text)
			}
		}
	}
	return f, nil
}
