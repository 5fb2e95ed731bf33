package pending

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
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
)

// Import is a message from an export. Its times are on the real clock.
type Import struct {
	// Export and Number say which entry of which export it is.
	Export string
	Number int64

	Envelope hold.Envelope // but for its due time
	Broker   string
	Level    int
	Due      int64
	Accepted int64
	Parked   bool
	Remark   string
	// MaybeSent says that a broker may have it already.
	MaybeSent bool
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
	Held  int64 // already, in any queue, or as an unconfirmed copy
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
	original     delay.ID // the id that its TMINUS_ID ends in
	exportedSlot uint8    // that of the queue that it was exported from
	message      delay.Message
	held         bool
	objection    error
}

// Import holds the messages under their own ids. It passes over those that it holds, and
// those that it has imported before, whatever queue they were given.
func (s *Service) Import(ctx context.Context, entries []Import, opts ImportOptions) (Imported, error) {
	s.Upstream.Discover(ctx)
	brokers := s.Upstream.BrokerNames()
	var all []candidate
	var bad error
	for i := range entries {
		c, err := s.newCandidate(ctx, &entries[i], brokers, opts)
		if err != nil {
			bad = &BadImport{Index: i, Err: err}
			break
		}
		all = append(all, c)
	}
	var done Imported
	if len(all) == 0 {
		return done, bad
	}
	err := s.withImportLock(ctx, func(ctx context.Context) (err error) {
		done, err = s.importLocked(ctx, all, opts.Again)
		return err
	})
	return done, cmp.Or(err, bad)
}

// newCandidate fails for an entry that cannot be held. A missing queue is only an objection,
// which does not count if the message is held already.
func (s *Service) newCandidate(
	ctx context.Context, in *Import, brokers []string, opts ImportOptions,
) (candidate, error) {
	send := &in.Envelope.Send
	exported := delay.Lane{Broker: in.Broker, Topic: send.Topic, Queue: send.Queue}
	if opts.Broker != "" && !slices.Contains(brokers, in.Broker) {
		in.Broker = opts.Broker
	}
	if opts.Queues > 0 {
		send.Queue %= opts.Queues
	}
	original, err := hold.ParseID(in.Envelope.ID)
	if err == nil {
		err = checkImport(in, brokers)
	}
	if err != nil {
		return candidate{}, err
	}
	c := candidate{Import: in, original: original, exportedSlot: exported.Slot(), message: s.restore(in, original)}
	if !in.Parked {
		c.objection = s.checkQueue(ctx, in.Broker, send)
	}
	return c, nil
}

// importLocked stores the candidates up to the first that is objected to.
func (s *Service) importLocked(ctx context.Context, all []candidate, again bool) (done Imported, err error) {
	known, err := s.recordMoves(ctx, all)
	if err != nil {
		return done, err
	}
	if err := inParallel(ctx, len(all), func(ctx context.Context, i int) error {
		return s.findHeld(ctx, &all[i], known[all[i].message.Lane.Topic])
	}); err != nil {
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
	byShard := make([][]candidate, s.Schedule.Shards())
	for _, c := range all {
		s.Schedule.ReserveID(c.original)
		shard := s.Schedule.ShardOf(c.message.ID)
		byShard[shard] = append(byShard[shard], c)
	}
	counts := make([]Imported, len(byShard))
	err = inParallel(ctx, len(byShard), func(ctx context.Context, shard int) (err error) {
		counts[shard], err = s.restoreOnce(ctx, shard, byShard[shard], earlier, again)
		return err
	})
	for _, n := range counts {
		done.add(n)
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
		id := strings.ToUpper(c.Envelope.ID)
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

func (n *Imported) add(more Imported) {
	n.Added += more.Added
	n.Held += more.Held
	n.Gone += more.Gone
}

// checkQueue objects only to what a route shows. A topic that has none may yet be created.
func (s *Service) checkQueue(ctx context.Context, broker string, send *codec.Send) error {
	if route, _ := s.Upstream.Layout(ctx, send.Topic, time.Second); route != nil && !route.IsStatic() {
		if q, ok := route.QueuesOn(broker); ok && send.Queue >= max(q.Read, q.Write) {
			return fmt.Errorf(
				"it is for queue %d, and topic %s has %d on %s; add queues to the topic, or pass --queues %[3]d",
				send.Queue, send.Topic, max(q.Read, q.Write), broker)
		}
	}
	return nil
}

func (s *Service) restore(in *Import, original delay.ID) delay.Message {
	e := in.Envelope
	e.ID = strings.ToUpper(e.ID)
	e.Due = in.Due
	lane := delay.Lane{Broker: in.Broker, Topic: e.Send.Topic, Queue: e.Send.Queue, Level: in.Level}
	m := s.Schedule.Pack(e, delay.MakeID(original.Sequence(), lane), lane, in.Accepted)
	// If it has changed queues, its TMINUS_ID no longer tells its shard, and must be a key.
	if m.ID != original && !slices.Contains(m.Keys, e.ID) {
		m.Keys = append(m.Keys, e.ID)
	}
	m.MaybeSent = in.MaybeSent
	if in.Parked {
		m.State = delay.Parked
		m.Remark = in.Remark
	}
	return m
}

// checkImport refuses what could not be stored or sent. What else a broker would refuse is
// parked in sight when it is due, which is better than a backup that cannot be restored.
func checkImport(in *Import, brokers []string) error {
	send := &in.Envelope.Send
	switch {
	case len(brokers) == 0:
		return errors.New("no name server has named the upstream's brokers yet; import it when one answers")
	case !slices.Contains(brokers, in.Broker):
		return fmt.Errorf(
			"it is for broker %.80q, and the upstream has %s; pass --broker with the one that is to take it",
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
			return fmt.Errorf("its property %.60q has no name, or has the bytes 1 or 2, which separate properties",
				p.Name)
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
