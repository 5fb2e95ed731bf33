package consume

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/wire"
)

// The group's offset at the broker
//
// A survey commits the lowest offset that is unacknowledged. It also notices when somebody else has set
// the offset, as mqadmin and remoting consumers do, and then goes on from there. To tell the two apart:
//
//  1. It reads the queue's mark from the store, and only then the offset from the broker.
//  2. It records an offset in the mark before it sends it. So the broker has one of the mark's two.
//  3. Each change of a mark names the one before. So of two replicas that survey at once, one gives up.
//
// A broker saves offsets some seconds late, so one that has crashed may go back. That is no reset.

const (
	surveyPeriod = 5 * time.Second
	// savedWithin is longer than a broker takes to save an offset, and its slave to copy it.
	savedWithin = 30 * time.Second
	// bornWithin is how long a subscription counts as new, while its queues get their first marks.
	bornWithin = 10 * time.Second
	// maxRetryPulls bounds how far one survey moves the offset of a retry queue.
	maxRetryPulls = 32
	// noOffset stands for the answer that the group has none.
	noOffset = -1
)

var errShared = errors.New("the group has remoting consumers")

// survey brings the store and one broker into step. It gives the listed queues a mark if they have none.
func (g group) survey(ctx context.Context, broker string, listed []leases.Queue, start Start) error {
	positions, err := g.cfg.Store.Positions(ctx, g.name)
	if err != nil {
		return err
	}
	if err := g.checkMembers(ctx, broker); err != nil {
		return err
	}
	if len(listed) > 0 {
		if err := g.cfg.Store.Register(ctx, g.name); err != nil {
			return err
		}
		listed = append(listed, g.retryQueues(ctx, broker)...)
	}

	now := g.cfg.RealClock.Now().UnixMilli()
	born := now
	var work []func() error
	for _, p := range positions {
		born = min(born, p.Mark.Born)
		listed = slices.DeleteFunc(listed, func(q leases.Queue) bool { return q == p.Queue })
		if p.Queue.Broker == broker {
			work = append(work, func() error { return g.commit(ctx, p) })
		}
	}
	if start == Newest && now-born > bornWithin.Milliseconds() {
		start = Start(born) // a queue that comes later must not skip what it already has
	}
	for _, q := range listed {
		work = append(work, func() error { return g.begin(ctx, q, start, born) })
	}
	return inParallel(work, func(f func() error) error { return f() })
}

func (g group) checkMembers(ctx context.Context, broker string) error {
	reply, _, err := g.call(ctx, broker, wire.ListMembers(g.name.Group, broker), callTimeout)
	if err != nil {
		return err
	}
	members, err := client.ReadMembers(g.name.Group, reply)
	if len(members) > 0 {
		return errShared
	}
	return err
}

func (g group) retryQueues(ctx context.Context, broker string) (queues []leases.Queue) {
	if kind, _ := compat.SplitName(g.name.Topic); kind == compat.RetryPrefix {
		return nil
	}
	settings, _ := g.cfg.Cluster.Group(ctx, g.account, broker, g.name.Group, savedWithin) // the next survey asks again
	for id := range min(settings.RetryQueues, client.MaxQueues) {
		queues = append(queues, leases.Queue{Broker: broker, ID: id, Source: leases.Retries})
	}
	return queues
}

// reading is the group's offset at a broker, and who has told it.
type reading struct {
	offset int64
	master string
	run    string // or "" if the broker does not tell when it started
	connID string
}

func (g group) stored(ctx context.Context, q leases.Queue) (reading, error) {
	req := wire.QueryOffset(g.name.Group, g.at(q))
	reply, conn, err := g.call(ctx, q.Broker, req, callTimeout)
	if err != nil {
		return reading{}, err
	}
	r := reading{offset: noOffset, master: conn.Addr, connID: conn.ID}
	offset, found, err := client.ReadOffset(g.at(q), req, reply)
	if found {
		r.offset = offset
	}
	// Until the broker has answered, the name is the connection's. That still shows a crash, and a crash
	// that is taken for a reset repeats acknowledged messages.
	name := g.cfg.Cluster.Run(ctx, conn)
	if _, answered := conn.Run(); !answered || conn.TellsStart() {
		r.run = name
	}
	return r, err
}

// begin gives a queue its first mark.
func (g group) begin(ctx context.Context, q leases.Queue, start Start, born int64) error {
	// The end is read first, so that a message which comes meanwhile is not skipped.
	end, err := g.offsetOf(ctx, g.at(q), Newest)
	if q.Source == leases.Retries {
		if err != nil || end == 0 { // most groups have never had a retry topic
			return nil
		}
		start = Oldest
	}
	if err != nil {
		return err
	}
	stored, err := g.stored(ctx, q)
	next := stored.offset
	switch {
	case err != nil || next != noOffset:
	case start == Newest:
		next = end
	default:
		next, err = g.offsetOf(ctx, g.at(q), start)
	}
	if err != nil {
		return err
	}
	return g.restart(ctx, leases.Position{Queue: q, Mark: leases.Mark{Born: born}}, stored, next)
}

// offsetOf returns the offset in a queue that a start stands for.
func (g group) offsetOf(ctx context.Context, q wire.Queue, start Start) (int64, error) {
	req := wire.AboutQueue(wire.SearchOffset, q, codec.Int("timestamp", start))
	switch start {
	case Newest:
		req = wire.AboutQueue(codec.GetMaxOffset, q)
	case Oldest:
		req = wire.AboutQueue(wire.GetMinOffset, q)
	}
	reply, _, err := g.call(ctx, q.Broker, req, callTimeout)
	if err != nil {
		return 0, err
	}
	offset, _, err := client.ReadOffset(q, req, reply)
	return offset, err
}

// isSettled reports whether a survey has nothing to do for a queue, unless its offset has been reset.
func isSettled(p *leases.Position) bool {
	m := &p.Mark
	return p.Queue.Source != leases.Topic || m.Committed == p.Oldest && m.Committing == p.Oldest && m.Run == ""
}

// commitAll surveys the brokers that have a queue which is not settled.
func (g group) commitAll(ctx context.Context, positions []leases.Position) error {
	var brokers []string
	for i := range positions {
		if broker := positions[i].Queue.Broker; !isSettled(&positions[i]) && !slices.Contains(brokers, broker) {
			brokers = append(brokers, broker)
		}
	}
	return inParallel(brokers, func(broker string) error { return g.survey(ctx, broker, nil, Newest) })
}

func (g group) commit(ctx context.Context, p leases.Position) error {
	told, err := g.stored(ctx, p.Queue)
	if err != nil {
		return err
	}
	if told.master != p.Mark.Master {
		if restarted, err := g.followFailOver(ctx, &p, told); restarted || err != nil {
			return err
		}
	}
	if p.Queue.Source == leases.Retries {
		return g.commitRetries(ctx, p, told)
	}
	stored, run, m := told.offset, told.run, p.Mark
	if m.Run == told.connID { // the connection has lasted, so only the run's name can have changed
		m.Run = run
	}
	crashed := m.Run != "" && m.Run != run && stored < m.Committed
	// A broker that has no offset for the group answers 0 while the queue is young.
	hasNone := stored == noOffset || stored == 0 && m.Committed == noOffset
	if stored != m.Committed && stored != m.Committing && !hasNone && !crashed {
		g.cfg.Logger.Info("a group's offset has been set from outside, so it goes on from there",
			"group", g.name.Group, "queue", g.at(p.Queue).String(), "was", m.Committed, "now", stored)
		return g.restart(ctx, p, told, stored)
	}

	// An offset that was sent may yet arrive, so it stays the target until it has.
	if m.Committing == m.Committed || m.Committing == stored {
		m.Committing = p.Oldest
	}
	m.Committed = stored
	switch {
	case m.Committing != p.Mark.Committing || stored != p.Mark.Committed:
		m.At = g.now()
		m.Run = run
	case g.now()-m.At > savedWithin.Milliseconds():
		m.Run = ""
	}
	if m != p.Mark {
		if made, err := g.mark(ctx, p.Queue, &m); !made {
			return err
		}
	}
	if m.Committing == stored || !g.send(ctx, p.Queue, m.Committing) {
		return nil
	}
	m.Committed = m.Committing
	m.At = g.now()
	m.Run = run
	_, err = g.mark(ctx, p.Queue, &m)
	return err
}

// followFailOver is for a queue that has a new master. That may lack the last messages, and may have given
// their offsets to new ones. So the group goes back to what was stored shortly before its last commit.
// If it has not come that far, only the mark changes. It reports whether the survey is to end.
func (g group) followFailOver(ctx context.Context, p *leases.Position, told reading) (bool, error) {
	since := g.cfg.RealClock.Now().UnixMilli() - (g.now() - p.Mark.At) - savedWithin.Milliseconds()
	doubtful, err := g.offsetOf(ctx, g.at(p.Queue), Start(since))
	if err != nil {
		return true, err
	}
	if doubtful < p.Next {
		g.cfg.Logger.Warn("a queue has a new master, so a group repeats its last messages",
			"group", g.name.Group, "queue", g.at(p.Queue).String(), "was", p.Next, "now", min(doubtful, p.Oldest))
		return true, g.restart(ctx, *p, told, min(doubtful, p.Oldest))
	}
	p.Mark.Master = told.master
	made, err := g.mark(ctx, p.Queue, &p.Mark)
	return !made, err
}

// mark gives m the next serial, and stores it.
func (g group) mark(ctx context.Context, q leases.Queue, m *leases.Mark) (bool, error) {
	m.Serial++
	return g.cfg.Store.Mark(ctx, g.name, leases.Marking{Queue: q, Mark: *m})
}

// send sets the offset at the broker, and reports whether that has it now. 5.x may answer 0 and ignore it.
// A failure holds up no consumer.
func (g group) send(ctx context.Context, q leases.Queue, offset int64) bool {
	reply, _, err := g.call(ctx, q.Broker, wire.UpdateOffset(g.name.Group, g.at(q), offset), callTimeout)
	if err != nil || reply.Code == codec.TopicNotExist { // a sweep forgets a topic that is gone
		return false
	}
	if reply.Code != codec.Success {
		g.cfg.Logger.Warn("a broker refuses a group's offset, so it shows too much lag", "group", g.name.Group,
			"queue", g.at(q).String(), "code", int(reply.Code), "remark", reply.Remark)
		return false
	}
	stored, err := g.stored(ctx, q)
	return err == nil && stored.offset == offset
}

// restart drops a queue's leases, and goes on from next.
func (g group) restart(ctx context.Context, p leases.Position, stored reading, next int64) error {
	mark := leases.Mark{
		Serial: p.Mark.Serial + 1, Committed: stored.offset, Committing: stored.offset, At: g.now(),
		Master: stored.master, Born: p.Mark.Born,
	}
	_, err := g.cfg.Store.Mark(ctx, g.name, leases.Marking{Queue: p.Queue, Mark: mark, Restart: true, Next: next})
	return err
}

// rewind is for a queue that has become shorter, as in a fail-over. New messages may have taken the lost
// offsets already, so the group goes back to the broker's own offset. It returns [errMoved] if all went well.
func (g group) rewind(ctx context.Context, q leases.Queue, end int64) error {
	positions, err := g.cfg.Store.Positions(ctx, g.name)
	at := slices.IndexFunc(positions, func(p leases.Position) bool { return p.Queue == q })
	if at < 0 || positions[at].Next <= end {
		return cmp.Or(err, errMoved)
	}
	stored, err := g.stored(ctx, q)
	if err != nil {
		return err
	}
	if stored.master != positions[at].Mark.Master {
		if restarted, err := g.followFailOver(ctx, &positions[at], stored); restarted || err != nil {
			return cmp.Or(err, errMoved)
		}
	}
	next := min(positions[at].Oldest, end)
	if stored.offset != noOffset {
		next = min(next, stored.offset)
	}
	g.cfg.Logger.Warn("a queue has lost its last messages at the broker, so a group goes back",
		"group", g.name.Group, "queue", g.at(q).String(), "was", positions[at].Next, "now", next)
	return cmp.Or(g.restart(ctx, positions[at], stored, next), errMoved)
}

// commitRetries moves the offset of a retry queue only past this topic's messages, as the group's other
// topics share it.
func (g group) commitRetries(ctx context.Context, p leases.Position, told reading) error {
	stored := told.offset
	if stored > p.Next {
		return g.restart(ctx, p, told, stored)
	}
	passed := max(stored, 0)
	for range maxRetryPulls {
		if passed >= p.Oldest {
			break
		}
		got, err := g.pull(ctx, p.Queue, wire.PullRequest{Offset: passed})
		if err != nil || got.Next <= passed {
			break
		}
		if other := slices.IndexFunc(got.records, func(r codec.Record) bool { return !g.owns(&r) }); other >= 0 {
			passed = got.records[other].QueueOffset
			break
		}
		passed = got.Next
	}
	if passed = min(passed, p.Oldest); passed > stored {
		g.send(ctx, p.Queue, passed)
	}
	return nil
}
