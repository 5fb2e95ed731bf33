package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/wire"
)

// TopicPlan is how one topic, or one group's retry topic, is copied.
type TopicPlan struct {
	From         string `json:"from"`
	To           string `json:"to"`
	SourceQueues int    `json:"source_queues"`
	// TargetQueues counts those that are copied to. If they are fewer, a cutover repeats messages.
	TargetQueues int  `json:"target_queues"`
	Created      bool `json:"created"`
	// Lag is the messages still to copy, and Expired those for which it is too late.
	Lag     int64       `json:"lag"`
	Expired int64       `json:"expired"`
	Groups  []GroupPlan `json:"groups,omitempty"`
	// LeftOut has the groups that consume the topic at the source, and were not named.
	LeftOut []string `json:"left_out,omitempty"`
}

// GroupPlan is where a group stands in a topic at the source.
type GroupPlan struct {
	Group      string `json:"group"`
	Unconsumed int64  `json:"unconsumed"`
	// DeadLetters is given with the group's retry topic. They are not copied.
	DeadLetters int64 `json:"dead_letters,omitempty"`
}

// Plan checks access to both sides, creates the target's topics, and reports on each. It
// writes no checkpoint, so it fixes nothing, and it may be used beside a run.
func Plan(ctx context.Context, cfg Config) ([]TopicPlan, error) {
	b, err := open(cfg)
	if err != nil {
		return nil, err
	}
	defer b.close()
	var plans []TopicPlan
	for _, st := range b.state.streams() {
		p, err := b.plan(ctx, st)
		if err != nil {
			return nil, err
		}
		plans = append(plans, p)
	}
	return plans, nil
}

func (b *bridge) plan(ctx context.Context, st stream) (p TopicPlan, err error) {
	p = TopicPlan{From: st.from, To: st.to, Groups: make([]GroupPlan, len(st.groups))}
	if p.Created, err = b.prepare(ctx, st); err != nil {
		return p, err
	}
	for i, g := range st.groups {
		p.Groups[i].Group = g.From
	}
	for _, l := range b.state.lanesOf(st.from) {
		p.SourceQueues++
		if l == l.sink.Lanes[0] {
			p.TargetQueues++
		}
		first, end, err := b.from.bounds(ctx, l.Source, 0)
		if err != nil {
			return p, err
		}
		p.Lag += max(end-max(l.Next, first), 0)
		p.Expired += l.Expired.Count + max(first-l.Next, 0)
		for i, g := range st.groups {
			offset, _, err := b.from.Committed(ctx, b.state.From.wire(g.From), l.Source)
			if err != nil {
				return p, err
			}
			p.Groups[i].Unconsumed += max(end-max(offset, first), 0)
		}
	}
	if isRetry(st.from) {
		p.Groups[0].DeadLetters, err = b.from.count(ctx, b.state.From.wire(compat.DeadLetterPrefix+st.groups[0].From))
	} else {
		p.LeftOut, err = b.leftOut(ctx, st)
	}
	return p, err
}

// leftOut asks each broker of a topic for the groups that are consuming it, or have an offset in it.
func (b *bridge) leftOut(ctx context.Context, st stream) (groups []string, err error) {
	queues, err := b.from.queues(ctx, st.from, 0)
	if err != nil {
		return nil, err
	}
	for _, q := range onePerBroker(queues) {
		req := wire.AboutTopic(wire.GetTopicConsumers, st.from, wire.Field(wire.FieldBroker, q.Broker))
		reply, err := b.from.ask(ctx, q, req, "a request for the groups of topic "+st.from)
		if refusalOf(err) != nil {
			b.cfg.Logger.Warn("cannot tell whether a group was left out", "error", err)
			continue
		} else if err != nil {
			return nil, err
		}
		var list struct {
			Groups []string `json:"groupList"`
		}
		if err := json.Unmarshal(reply.Body, &list); err != nil {
			return nil, b.from.failed(fmt.Errorf("the groups of topic %s: %w", st.from, err))
		}
		for _, group := range list.Groups {
			group = b.state.From.bare(group)
			if _, named := find(st.groups, group); !named && group != b.state.From.bare(b.cfg.OwnGroup) {
				groups = append(groups, group)
			}
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups), nil
}
