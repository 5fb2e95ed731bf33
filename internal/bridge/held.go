package bridge

import (
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/wire"
)

// view asks for a message that tminus holds. A broker looks for that offset in its log, and finds nothing.
func (s *side) view(ctx context.Context, q Queue, id delay.ID) (*codec.Command, error) {
	return s.Call(ctx, q, codec.NewRequest(codec.ViewMessage,
		codec.Int("offset", int64(id)), wire.Field(wire.FieldTopic, q.Topic), wire.Field(wire.FieldBroker, q.Broker)))
}

// isTminus tells by who says that it has no such message.
func (s *side) isTminus(ctx context.Context, q Queue) (bool, error) {
	reply, err := s.view(ctx, q, delay.MakeID(0, delay.Lane{}))
	return err == nil && isNotHeld(reply), err
}

func isNotHeld(reply *codec.Command) bool {
	return reply.Code == codec.SystemError && strings.HasPrefix(reply.Remark, "tminus:")
}

// topicInRemark reads the words of Apache's brokers, and of the embedded one.
var topicInRemark = regexp.MustCompile(`is illegal, topic(?::\[| ")([^\]"]+)`)

// storedNames returns the namespace in which tminus holds this side's messages. That differs from the
// bridge's if tminus adds or strips one. A broker gives the topic's real name when it refuses a pull.
func (s *side) storedNames(ctx context.Context, q Queue, names end) (end, error) {
	q.ID = math.MaxInt32
	reply, err := s.Call(ctx, q, wire.PullRequest{Group: s.group, Queue: q}.Command())
	if err != nil {
		return end{}, err
	}
	found := topicInRemark.FindStringSubmatch(reply.Remark)
	if found == nil {
		return names, nil
	}
	_, stored := compat.SplitName(found[1])
	_, bare := compat.SplitName(names.bare(q.Topic))
	namespace, ok := strings.CutSuffix(stored, bare)
	if !ok {
		return names, nil
	}
	return end{Namespace: strings.TrimSuffix(namespace, "%")}, nil
}

// readHeld reads what a source that is tminus holds.
func (r *delayReader) readHeld(ctx context.Context, brokers []Queue) error {
	stored := r.names
	if len(brokers) > 0 && brokers[0].Topic != "" {
		var err error
		if stored, err = r.from.storedNames(ctx, brokers[0], r.names); err != nil {
			return err
		}
	}
	rename := func(name string) string {
		if stored.wire(name) != name { // it is in another namespace
			return name
		}
		return r.names.wire(stored.bare(name))
	}
	asked := time.Now()
	count, err := r.opts.Admin.Count(ctx, adminapi.Filter{State: adminapi.Parked})
	if err != nil {
		return fmt.Errorf("--from-admin: %w", err)
	}
	var visitErr error
	checked := len(brokers) == 0
	err = r.opts.Admin.Export(ctx, adminapi.Filter{}, func(line []byte) error {
		e, err := adminapi.ParseEntry(line)
		if err != nil {
			return err
		}
		r.countRead()
		w := heldWaiting(&e, rename)
		w.firesAt = after(asked, int64(e.Due-count.Now))
		if e.Parked { // it stays until someone acts
			w.firesAt = after(asked, math.MaxInt64)
		}
		if !checked && time.Until(w.firesAt) > giveMargin {
			checked = true
			if err := r.checkAdmin(ctx, brokers[0], e.ID); err != nil {
				return err
			}
		}
		visitErr = r.visit(ctx, w)
		return visitErr
	})
	if err != nil && visitErr == nil {
		return fmt.Errorf("--from-admin: %w", err)
	}
	return visitErr
}

// checkAdmin fails if the source is a tminus that lacks a message which the admin address has listed.
func (r *delayReader) checkAdmin(ctx context.Context, q Queue, id string) error {
	parsed, err := codec.ParseOffsetID(id)
	if err != nil {
		return err
	}
	reply, err := r.from.view(ctx, q, delay.ID(parsed.Offset))
	if err == nil && isNotHeld(reply) {
		return fmt.Errorf("%s lists message %s, which the tminus at --from does not hold; "+
			"give the source's own admin address, or try again if that message has just ended", r.opts.Admin.Base, id)
	}
	return err
}

func heldWaiting(e *adminapi.Entry, rename func(topic string) string) *waiting {
	m := &message{Record: codec.Record{
		Flag: e.Flag, SysFlag: e.SysFlag, BornTime: int64(e.Born), StoreTime: int64(e.Accepted),
		ReconsumeTimes: e.ReconsumeTimes, Body: e.Body,
	}}
	for _, name := range slices.Sorted(maps.Keys(e.Properties)) {
		m.Properties = append(m.Properties, codec.Pair{Name: name, Value: e.Properties[name]})
	}
	if e.ExactProperties != nil {
		m.Properties = codec.ParseProperties(string(e.ExactProperties))
	}
	if topic := m.Properties.Get(propertyRetryTopic); topic != "" {
		m.Properties.Set(propertyRetryTopic, rename(topic))
	}
	if m.Properties.Get(codec.PropertyUniqueKey) == "" { // as its release would
		m.Properties.Set(codec.PropertyUniqueKey, e.ID)
	}
	return &waiting{message: m, export: e, level: e.Level, Delay: Delay{
		Queue: Queue{Topic: rename(e.Topic), Broker: e.Broker, ID: e.Queue},
		Kind:  KindHeld, ID: m.Properties.Get(codec.PropertyUniqueKey), Due: e.Due,
	}}
}
