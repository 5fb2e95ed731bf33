package hold

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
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

// Import holds the messages under their own ids. It passes over those that it holds, and
// those that it has imported before.
func (s *Service) Import(ctx context.Context, entries []Import, opts ImportOptions) (Imported, error) {
	s.importing.Lock() // two runs of one file could otherwise both find an entry new
	defer s.importing.Unlock()

	messages, held, objections := make([]delay.Message, len(entries)), make([]bool, len(entries)), make([]error, len(entries))
	brokers := s.cfg.Cluster.BrokerNames()
	if err := inParallel(ctx, len(entries), func(ctx context.Context, i int) error {
		if opts.Broker != "" && !slices.Contains(brokers, entries[i].Broker) {
			entries[i].Broker = opts.Broker
		}
		if messages[i], objections[i] = s.restore(&entries[i], brokers); objections[i] != nil {
			return nil
		}
		h, err := s.Get(ctx, messages[i].ID)
		if held[i] = err == nil; held[i] && h.Envelope.UniqueKey() != entries[i].Envelope.UniqueKey() {
			objections[i] = fmt.Errorf("its id is that of another held message, %s; import it when that one has gone", h.Envelope.ID)
		} else if !errors.Is(err, delay.ErrNotFound) {
			return err
		}
		return nil
	}); err != nil {
		return Imported{}, err
	}
	var bad error
	if i := slices.IndexFunc(objections, func(err error) bool { return err != nil }); i >= 0 {
		entries, bad = entries[:i], &BadImport{Index: i, Err: objections[i]}
	}

	var done Imported
	book, fresh := ledger{meta: s.cfg.Meta}, map[delay.ID]delay.Message{}
	for i, e := range entries {
		before, err := book.mark(ctx, e.Export, e.Number)
		_, twice := fresh[messages[i].ID]
		switch {
		case err != nil:
			return Imported{}, err
		case held[i] || twice:
			done.Held++
		case before && !opts.Again:
			done.Gone++
		default:
			fresh[messages[i].ID] = messages[i]
			done.Added++
		}
	}
	if err := s.addAll(ctx, slices.Collect(maps.Values(fresh))); err != nil {
		return Imported{}, err
	}
	// The messages are in, so not even a caller who has gone may stop this.
	if err := book.save(context.WithoutCancel(ctx)); err != nil {
		return done, err
	}
	return done, bad
}

// addAll writes each shard's share at once, so that what is overdue leaves in order.
func (s *Service) addAll(ctx context.Context, messages []delay.Message) error {
	byShard := make([][]delay.Message, len(s.schedulers))
	for _, m := range messages {
		s.ids.Avoid(m.ID.Sequence())
		byShard[s.shardOf(m.ID)] = append(byShard[s.shardOf(m.ID)], m)
	}
	return inParallel(context.WithoutCancel(ctx), len(byShard), func(ctx context.Context, i int) error {
		return s.schedulers[i].AddAll(ctx, byShard[i])
	})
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
	m := delay.Message{Payload: e.seal(), Entry: delay.Entry{
		ID: delay.MakeID(original.Sequence(), lane), Lane: lane, Due: e.Due, Accepted: in.Accepted + offset,
		Keys: compat.Keys(e.Send.Properties), Pinned: compat.HasShardingKey(e.Send.Properties),
	}}
	if m.ID != original && !slices.Contains(m.Keys, e.ID) { // it has changed queues, so its TMINUS_ID no longer tells its shard
		m.Keys = append(m.Keys, e.ID)
	}
	if in.Parked {
		m.State, m.Remark = delay.Parked, in.Remark
	}
	return m, nil
}

// checkImport refuses only what could not be stored or sent. What a broker would refuse is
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
	if ask, err := compat.ReadAsk(send.Properties); err == nil && ask.Property != "" && ask.Property != compat.PropertyStartDeliverTime {
		return fmt.Errorf("its property %s would make the broker delay it again; remove that, and set the due time", ask.Property)
	}
	return errors.Join(CheckTopic(send.Topic), compat.CheckSize(send, mostGenerous))
}

// mostGenerous takes whatever any broker does.
var mostGenerous = compat.Settings{MaxMessageSize: codec.MaxFrameSize}

// CheckTopic refuses a name that no broker would let a message be held for.
func CheckTopic(topic string) error { return compat.CheckTopic(topic, mostGenerous) }
