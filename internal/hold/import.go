package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
)

// Import is a message from an export. Its times are on the real clock.
type Import struct {
	// Export and Number say which entry of which export it is.
	Export string
	Number int64

	Envelope Envelope // but for its due time
	Broker   string
	Level    int
	Due      int64
	Accepted int64
	Parked   bool
	Remark   string
}

// ImportOptions changes what an import does.
type ImportOptions struct {
	// Again holds even what has been imported before, and may have been delivered since.
	Again bool
	// Broker, if set, takes the entries for brokers that the upstream does not have.
	Broker string
	// Queues, if set, is how many a topic has on a broker here. Higher ones are folded into those.
	Queues int32
}

// Imported counts what became of some entries.
type Imported struct {
	Added int64
	Held  int64 // already
	Gone  int64 // imported before, and since released or cancelled
}

// BadImport is the error for an entry that cannot be held. Those before it have been.
type BadImport struct {
	Index int
	Err   error
}

func (b *BadImport) Error() string { return b.Err.Error() }

// candidate is an entry, ready to be stored.
type candidate struct {
	*Import
	message   delay.Message
	held      bool
	objection error
}

// Import holds the messages under their own ids. It passes over those that it holds, and
// those that it has imported before.
func (s *Service) Import(ctx context.Context, entries []Import, opts ImportOptions) (done Imported, err error) {
	s.cfg.Cluster.Meet(ctx)
	all, brokers := make([]candidate, len(entries)), s.cfg.Cluster.BrokerNames()
	if err := inParallel(ctx, len(all), func(ctx context.Context, i int) error {
		all[i].Import = &entries[i]
		return s.vet(ctx, &all[i], brokers, opts)
	}); err != nil {
		return done, err
	}
	var bad error
	if i := slices.IndexFunc(all, func(c candidate) bool { return c.objection != nil }); i >= 0 {
		all, bad = all[:i], &BadImport{Index: i, Err: all[i].objection}
	}
	byShard, seen := make([][]candidate, len(s.schedulers)), map[delay.ID]bool{}
	for _, c := range all {
		id := c.message.ID
		s.ids.Avoid(id.Sequence())
		c.held, seen[id] = c.held || seen[id], true
		byShard[s.shardOf(id)] = append(byShard[s.shardOf(id)], c)
	}
	counts := make([]Imported, len(byShard))
	err = inParallel(ctx, len(byShard), func(ctx context.Context, shard int) error {
		return s.restoreOnce(ctx, shard, byShard[shard], opts.Again, &counts[shard])
	})
	for _, n := range counts {
		done.add(n)
	}
	return done, cmp.Or(err, bad)
}

func (n *Imported) add(more Imported) {
	n.Added, n.Held, n.Gone = n.Added+more.Added, n.Held+more.Held, n.Gone+more.Gone
}

// vet fills c in. Its error is the store's.
func (s *Service) vet(ctx context.Context, c *candidate, brokers []string, opts ImportOptions) error {
	send := &c.Envelope.Send
	if opts.Broker != "" && !slices.Contains(brokers, c.Broker) {
		c.Broker = opts.Broker
	}
	if opts.Queues > 0 {
		send.Queue %= opts.Queues
	}
	if c.message, c.objection = s.restore(c.Import, brokers); c.objection != nil {
		return nil
	}
	h, err := s.Get(ctx, c.message.ID)
	switch c.held = err == nil; {
	case c.held && h.Envelope.UniqueKey() != c.Envelope.UniqueKey():
		c.objection = fmt.Errorf("its id is that of another held message, %s; import it when that one has gone", h.Envelope.ID)
	case !errors.Is(err, delay.ErrNotFound):
		return err
	case !c.Parked:
		c.objection = s.checkQueue(ctx, c.Broker, send)
	}
	return nil
}

// checkQueue objects only to what a route shows. A topic that has none may yet be created.
func (s *Service) checkQueue(ctx context.Context, broker string, send *codec.Send) error {
	if route, _ := s.cfg.Cluster.Route(ctx, send.Topic, time.Second); route != nil {
		if q, ok := route.QueuesOn(broker); ok && send.Queue >= max(q.Read, q.Write) {
			return fmt.Errorf("it is for queue %d, and topic %s has %d on %s; add queues to the topic, or pass --queues %[3]d",
				send.Queue, send.Topic, max(q.Read, q.Write), broker)
		}
	}
	return nil
}

func (s *Service) restore(in *Import, brokers []string) (delay.Message, error) {
	e, offset := in.Envelope, s.cfg.Clock.offset.Load()
	original, err := parseHeldID(e.ID)
	if err != nil {
		return delay.Message{}, err
	} else if err := checkImport(in, brokers); err != nil {
		return delay.Message{}, err
	}
	e.ID, e.Due = strings.ToUpper(e.ID), in.Due+offset
	lane := delay.Lane{Broker: in.Broker, Topic: e.Send.Topic, Queue: e.Send.Queue, Level: in.Level}
	m := e.message(delay.MakeID(original.Sequence(), lane), lane, in.Accepted+offset)
	if m.ID != original && !slices.Contains(m.Keys, e.ID) { // it has changed queues, so its TMINUS_ID no longer tells its shard
		m.Keys = append(m.Keys, e.ID)
	}
	if in.Parked {
		m.State, m.Remark = delay.Parked, in.Remark
	}
	return m, nil
}

// checkImport refuses what could not be stored or sent. What else a broker would refuse is
// parked in sight when it is due, which is better than a backup that cannot be restored.
func checkImport(in *Import, brokers []string) error {
	send := &in.Envelope.Send
	switch {
	case len(brokers) == 0:
		return errors.New("no name server has named the upstream's brokers yet; import it when one answers")
	case !slices.Contains(brokers, in.Broker):
		return fmt.Errorf("it is for broker %.80q, and the upstream has %s; pass --broker with the one that is to take it",
			in.Broker, strings.Join(brokers[:min(len(brokers), 10)], ", "))
	case in.Level < 1 || in.Level > delay.MaxLevels:
		return fmt.Errorf("its level is %d, and must be from 1 to %d", in.Level, delay.MaxLevels)
	case send.Queue < 0:
		return fmt.Errorf("its queue is %d, and must be 0 or more", send.Queue)
	case in.Due <= 0:
		return errors.New("it has no due time after 1970")
	case send.IsHalf():
		return errors.New("it is half of a transaction, which cannot be delayed")
	}
	for _, p := range send.Properties {
		if p.Name == "" || strings.ContainsAny(p.Name, "\x01\x02") || strings.Contains(p.Value, "\x02") {
			return fmt.Errorf("its property %.60q has no name, or has the bytes 1 or 2, which separate properties", p.Name)
		}
	}
	if ask, err := policy.ReadAsk(send.Properties); err == nil && ask.Property != "" && ask.Property != compat.PropertyStartDeliverTime {
		return fmt.Errorf("its property %s would make the broker delay it again; remove that, and set the due time", ask.Property)
	}
	return errors.Join(CheckTopic(send.Topic), policy.CheckSize(send, mostGenerous))
}

// mostGenerous takes whatever any broker does.
var mostGenerous = compat.Settings{MaxMessageSize: codec.MaxFrameSize}

// CheckTopic refuses a name that no broker would let a message be held for.
func CheckTopic(topic string) error { return policy.CheckTopic(topic, mostGenerous) }
