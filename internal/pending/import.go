package pending

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
)

// BadImport is the error for an entry that cannot be held. Those before it have been.
type BadImport struct {
	Index int
	Err   error
}

func (b *BadImport) Error() string { return b.Err.Error() }

// candidate is an entry, ready to be stored.
type candidate struct {
	*adminapi.Entry
	envelope     hold.Envelope
	original     delay.ID // the id that its TMINUS_ID ends in
	exportedSlot uint8    // that of the queue that it was exported from
	message      delay.Message
	held         bool
	objection    error
}

// Batch is some entries of an export, checked and packed. That needs no store, so one batch can be made
// while another is imported.
type Batch struct {
	candidates []candidate // up to the first entry that cannot be held
	bad        error       // for that entry, or nil
	again      bool
}

// NewBatch keeps the entries, and may change them.
func (s *Service) NewBatch(
	ctx context.Context, entries []adminapi.Entry, opts adminapi.ImportOptions, by history.Actor,
) Batch {
	s.Upstream.Discover(ctx)
	brokers := s.Upstream.BrokerNames()
	b := Batch{candidates: make([]candidate, 0, len(entries)), again: opts.Again}
	for i := range entries {
		c, err := s.newCandidate(ctx, &entries[i], brokers, opts, by)
		if err != nil {
			b.bad = &BadImport{Index: i, Err: err}
			break
		}
		b.candidates = append(b.candidates, c)
	}
	return b
}

// Import holds the messages under their own ids. It passes over those that it holds, and
// those that it has imported before, whatever queue they were given.
func (s *Service) Import(ctx context.Context, b Batch) (done adminapi.Imported, err error) {
	if len(b.candidates) == 0 {
		return done, b.bad
	}
	err = s.withImportLock(ctx, func(ctx context.Context) (err error) {
		done, err = s.importLocked(ctx, b.candidates, b.again)
		return err
	})
	return done, cmp.Or(err, b.bad)
}

// newCandidate fails for an entry that cannot be held. A missing queue is only an objection,
// which does not count if the message is held already.
func (s *Service) newCandidate(
	ctx context.Context, in *adminapi.Entry, brokers []string, opts adminapi.ImportOptions, by history.Actor,
) (c candidate, err error) {
	exported := delay.Lane{Broker: in.Broker, Topic: in.Topic, Queue: in.Queue}
	if opts.Broker != "" && !slices.Contains(brokers, in.Broker) {
		in.Broker = opts.Broker
	}
	if opts.Queues > 0 {
		in.Queue %= int32(opts.Queues)
	}
	c = candidate{Entry: in, envelope: envelopeOf(in), exportedSlot: exported.Slot()}
	c.original, err = hold.ParseID(in.ID)
	if err == nil {
		err = c.check(brokers)
	}
	if err != nil {
		return c, err
	}
	c.message = s.restore(&c, by)
	if !in.Parked {
		c.objection = s.checkQueue(ctx, in)
	}
	return c, nil
}

func envelopeOf(e *adminapi.Entry) hold.Envelope {
	send := codec.Send{
		Group: e.Group, Topic: e.Topic, Queue: e.Queue, Template: e.Template, TemplateQueues: e.TemplateQueues,
		SysFlag: e.SysFlag, Flag: e.Flag, BornTime: int64(e.Born), Body: e.Body,
		ReconsumeTimes: e.ReconsumeTimes, MaxReconsumeTimes: e.MaxReconsumeTimes,
	}
	for _, name := range slices.Sorted(maps.Keys(e.Properties)) {
		send.Properties = append(send.Properties, codec.Pair{Name: name, Value: e.Properties[name]})
	}
	if e.ExactProperties != nil {
		send.Properties = codec.ParseProperties(string(e.ExactProperties))
	}
	return hold.Envelope{Send: send, ID: e.ID, Due: int64(e.Due), AccessKey: e.AccessKey}
}

// importLocked stores the candidates up to the first that is objected to.
func (s *Service) importLocked(ctx context.Context, all []candidate, again bool) (done adminapi.Imported, err error) {
	known, err := s.recordMoves(ctx, all)
	if err != nil {
		return done, err
	}
	if err := s.findHeld(ctx, all, known); err != nil {
		return done, err
	}
	markRepeats(all)
	var bad error
	if i := slices.IndexFunc(all, func(c candidate) bool { return c.objection != nil }); i >= 0 {
		bad = &BadImport{Index: i, Err: all[i].objection}
		all = all[:i]
	}
	earlier, err := s.allReceipts(ctx, all)
	if err != nil {
		return done, err
	}
	byShard := make([][]candidate, len(s.Schedule.Shards))
	for _, c := range all {
		s.Schedule.ReserveID(c.original)
		shard := s.Schedule.ShardOf(c.message.ID)
		byShard[shard] = append(byShard[shard], c)
	}
	counts := make([]adminapi.Imported, len(byShard))
	err = hold.InParallel(ctx, len(byShard), func(ctx context.Context, shard int) (err error) {
		counts[shard], err = s.restoreOnce(ctx, shard, byShard[shard], earlier, again)
		return err
	})
	for _, n := range counts {
		done.Add(n)
	}
	return done, cmp.Or(err, bad)
}

// markRepeats treats a candidate as held if an earlier one is the same message, and objects if
// an earlier one is another message that needs the same id.
func markRepeats(all []candidate) {
	seen := map[string]bool{}
	taken := map[delay.ID]string{}
	for i := range all {
		c := &all[i]
		id := strings.ToUpper(c.ID)
		switch other := taken[c.message.ID]; {
		case c.held:
		case seen[id]:
			c.held = true
		case other != "":
			c.objection = idTaken(other)
		default:
			taken[c.message.ID] = id
		}
		seen[id] = true
	}
}

// checkQueue objects only to what a route shows. A topic that has none may yet be created.
func (s *Service) checkQueue(ctx context.Context, e *adminapi.Entry) error {
	if route, _ := s.Upstream.Layout(ctx, e.Topic, time.Second); route != nil && !route.IsStatic() {
		if q, ok := route.QueuesOn(e.Broker); ok && e.Queue >= max(q.Read, q.Write) {
			return fmt.Errorf(
				"it is for queue %d, and topic %s has %d on %s; add queues to the topic, or pass --queues %[3]d",
				e.Queue, e.Topic, max(q.Read, q.Write), e.Broker)
		}
	}
	return nil
}

func (s *Service) restore(c *candidate, by history.Actor) delay.Message {
	e := c.envelope
	e.ID = strings.ToUpper(e.ID)
	lane := delay.Lane{Broker: c.Broker, Topic: c.Topic, Queue: c.Queue, Level: c.Level}
	id := delay.MakeID(c.original.Sequence(), lane)
	if c.Timer != "" {
		id = hold.PlaceTimer(id, c.Topic, c.Timer)
	}
	m := s.Schedule.Pack(e, delay.Entry{ID: id, Lane: lane, Accepted: int64(c.Accepted), Timer: c.Timer}, by)
	// If it has changed queues, its TMINUS_ID no longer tells its shard, and must be a key.
	if m.ID != c.original && !slices.Contains(m.Keys, e.ID) {
		m.Keys = append(m.Keys, e.ID)
	}
	m.MaybeSent = c.MaybeSent
	if c.Parked {
		m.State = delay.Parked
		m.Remark = c.Remark
	}
	return m
}

// check refuses what could not be stored or sent. What else a broker would refuse is
// parked in sight when it is due, which is better than a backup that cannot be restored.
func (c *candidate) check(brokers []string) error {
	send := &c.envelope.Send
	switch {
	case len(brokers) == 0:
		return errors.New("no name server has named the upstream's brokers yet; import it when one answers")
	case !slices.Contains(brokers, c.Broker):
		return fmt.Errorf(
			"it is for broker %.80q, and the upstream has %s; pass --broker with the one that is to take it",
			c.Broker, strings.Join(brokers[:min(len(brokers), 10)], ", "))
	case c.Level < 1 || c.Level > delay.MaxLevels:
		return fmt.Errorf("its level is %d, and must be from 1 to %d", c.Level, delay.MaxLevels)
	case send.Queue < 0:
		return fmt.Errorf("its queue is %d, and must be 0 or more", send.Queue)
	case c.Due <= 0:
		return errors.New("it has no due time after 1970")
	case send.IsHalf():
		return errors.New("it is half of a transaction, which nobody would commit")
	}
	for _, p := range send.Properties {
		if p.Name == "" || strings.ContainsAny(p.Name, "\x01\x02") || strings.Contains(p.Value, "\x02") {
			return fmt.Errorf("its property %.60q has no name, or has the bytes 1 or 2, which separate properties",
				p.Name)
		}
	}
	if c.Timer != "" {
		var err error
		if c.Timer, err = policy.ReadTimerName(c.Timer); err != nil {
			return err
		}
	}
	ask, err := policy.ReadAsk(send.Properties)
	if err == nil && ask.Property != "" && ask.Property != compat.PropertyStartDeliverTime {
		return fmt.Errorf("its property %s would make the broker delay it again; remove that, and set the due time",
			ask.Property)
	}
	return errors.Join(CheckTopic(send.Topic), policy.CheckSize(send, mostGenerous))
}

// mostGenerous takes whatever any broker does.
var mostGenerous = compat.Settings{MaxMessageSize: codec.MaxFrameSize}

// CheckTopic refuses a name that no broker would let a message be held for.
func CheckTopic(topic string) error { return policy.CheckTopic(topic, mostGenerous) }
