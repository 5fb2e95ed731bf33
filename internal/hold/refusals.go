package hold

import (
	"errors"
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// maxRefusals is how many of the latest are kept.
const maxRefusals = 50

// reasonRelease is that of a refusal that came from the broker, when the message was due.
const reasonRelease policy.Reason = "release"

// listRefusal needs c.mu. A producer that keeps failing takes one place, and hides no others.
func (c *counters) listRefusal(send *codec.Send, why *policy.Refusal) {
	r := adminapi.Refusal{
		At: adminapi.Time(c.clock.Now().UnixMilli()), Topic: wire.Short(send.Topic), Group: wire.Short(send.Group),
		Code: int(why.Code), Reason: string(why.Reason), Remark: why.Remark, Times: 1,
	}
	i := slices.IndexFunc(c.refusals, func(o adminapi.Refusal) bool {
		return o.Reason == r.Reason && o.Topic == r.Topic && o.Group == r.Group
	})
	if i >= 0 {
		r.Times += c.refusals[i].Times
		c.refusals = slices.Delete(c.refusals, i, i+1)
	} else if len(c.refusals) == maxRefusals {
		c.refusals = slices.Delete(c.refusals, 0, 1)
	}
	c.refusals = append(c.refusals, r)
}

// Refusals returns the latest, newest first. The list is never nil.
func (s *Service) Refusals() []adminapi.Refusal {
	refusals := []adminapi.Refusal{}
	s.counters.update(func(*Stats) { refusals = append(refusals, s.counters.refusals...) })
	slices.Reverse(refusals)
	return refusals
}

// Refuse counts and logs the refusal of a send, since some clients hide the remark,
// and returns it as a [*policy.Refusal]. Any other error is taken for the store's.
func (s *Service) Refuse(send *codec.Send, err error) error {
	refusal, ok := errors.AsType[*policy.Refusal](err)
	if !ok {
		refusal = policy.Unavailable(policy.ReasonStore, "cannot store the delayed message: %v", err)
	}
	var total int64
	s.counters.update(func(st *Stats) {
		st.Refused[refusal.Reason]++
		total = st.Refused[refusal.Reason]
		s.counters.recent.at(s.counters.clock.Uptime()).Refused++
		s.counters.listRefusal(send, refusal)
	})
	s.refusalLogs[refusal.Reason].Do(func() {
		s.cfg.Logger.Warn("refused a delayed send", "topic", wire.Short(send.Topic), "group", wire.Short(send.Group),
			"code", int(refusal.Code), "reason", string(refusal.Reason), "remark", refusal.Remark, "so_far", total)
	})
	return refusal
}

func (s *Service) noteSuspicious(send *codec.Send, ask policy.Ask) {
	var total int64
	s.counters.update(func(st *Stats) {
		st.Suspicious++
		total = st.Suspicious
	})
	s.cfg.Logger.Warn("a delivery time is decades in the past, so the message goes at once; "+
		"it should be in epoch milliseconds, not seconds or a duration",
		"topic", wire.Short(send.Topic), "group", wire.Short(send.Group), "property", ask.String(), "so_far", total)
}
