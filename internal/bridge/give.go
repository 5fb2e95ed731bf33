package bridge

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/policy"
)

const (
	// giveMargin is how far off a delay must be to be taken over. The source delivers the others, and they are copied.
	giveMargin = 2 * time.Second
	// A request to import has up to maxBatch messages, and stops growing at giveBytes.
	giveBytes = 1 << 20
)

// giver gives the source's delays to the target. It serves one goroutine.
type giver struct {
	*bridge
	admin adminapi.Client
	// stored is the namespace in which the target holds messages. It is nil until the target has been checked.
	stored *end
	// export names the imports of this process. Their receipts are not relied on: a delay
	// that is given again is still held, and has the same id.
	export   string
	numbered int64

	batch      []*waiting
	batchBytes int
	progress   rate.Sometimes

	given, cancelled, superseded int64
	// left counts the delays of this round that are too near to take over. lastLeft is when the last of those fires.
	left     int64
	lastLeft time.Time
}

func newGiver(b *bridge, admin adminapi.Client) *giver {
	return &giver{bridge: b, admin: admin, export: rand.Text(), progress: rate.Sometimes{Interval: progressPeriod}}
}

// offer takes one of the source's delays. [giver.flush] must follow the last.
func (g *giver) offer(ctx context.Context, w *waiting) error {
	if g.state.laneFor(w.Queue) == nil {
		return nil
	}
	logOffset, isTaken := g.ledger.find(w)
	switch {
	case isTaken && w.recalled:
		return g.cancel(ctx, g.idOf(w, logOffset))
	case isTaken || w.recalled:
		return nil
	}
	g.batch = append(g.batch, w)
	g.batchBytes += len(w.message.Body) + codec.PropertiesSize(w.message.Properties)
	if len(g.batch) < maxBatch && g.batchBytes < giveBytes {
		return nil
	}
	return g.flush(ctx)
}

// laneFor returns the lane whose target queue takes a delay, or nil if the bridge does not carry its topic.
// A topic may have lost the delay's own queue.
func (c *checkpoint) laneFor(q Queue) *lane {
	if l := c.laneOf(q); l != nil {
		return l
	}
	lanes := c.lanesOf(q.Topic)
	if len(lanes) == 0 {
		return nil
	}
	return lanes[int(max(q.ID, 0))%len(lanes)]
}

// isTooNear also counts the delay, if so.
func (g *giver) isTooNear(w *waiting) bool {
	if time.Until(w.firesAt) > giveMargin {
		return false
	}
	g.left++
	if w.firesAt.After(g.lastLeft) {
		g.lastLeft = w.firesAt
	}
	return true
}

// flush imports the batch, and then records it. A kill between the two can repeat it, but cannot lose it.
func (g *giver) flush(ctx context.Context) error {
	batch := slices.DeleteFunc(g.batch, g.isTooNear)
	g.batch = nil
	g.batchBytes = 0
	if len(batch) == 0 {
		return nil
	}
	if err := g.checkTarget(ctx, g.state.laneFor(batch[0].Queue).sink.Target); err != nil {
		return err
	}
	entries := make([]adminapi.Entry, len(batch))
	for i, w := range batch {
		var err error
		if entries[i], err = g.entryOf(ctx, w); err != nil {
			return err
		}
	}
	answer, importErr := g.importAll(ctx, entries, adminapi.ImportOptions{})
	if importErr != nil {
		if answer.Line < 1 || answer.Line > len(batch) {
			return importErr
		}
		refused := batch[answer.Line-1]
		importErr = fmt.Errorf("message %.80q for %s was not taken over: %w", refused.ID, refused.Queue, importErr)
		batch = batch[:answer.Line-1]
	}
	var superseded int64
	if answer.Held+answer.Gone > 0 {
		var err error
		if superseded, err = g.followNames(ctx, entries[:len(batch)]); err != nil {
			return err
		}
	}
	if err := g.ledger.add(batch); err != nil {
		return fmt.Errorf("cannot record what was taken over: %w", err)
	}
	g.given += int64(len(batch)) - superseded
	g.superseded += superseded
	g.progress.Do(func() { g.cfg.Logger.Info("taking over delays", "done", g.given) })
	return importErr
}

// importAll outlasts ctx, so that a clean stop repeats nothing.
func (g *giver) importAll(
	ctx context.Context, entries []adminapi.Entry, opts adminapi.ImportOptions,
) (adminapi.Imported, error) {
	var lines bytes.Buffer
	for _, e := range entries {
		g.numbered++
		e.Version = adminapi.ExportVersion
		e.Export = g.export
		e.Number = g.numbered
		if err := json.NewEncoder(&lines).Encode(e); err != nil {
			return adminapi.Imported{}, err
		}
	}
	if err := ctx.Err(); err != nil {
		return adminapi.Imported{}, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	answer, err := g.admin.Import(ctx, lines.Bytes(), opts)
	if err != nil {
		return answer, fmt.Errorf("--to-admin: %w", err)
	}
	return answer, nil
}

// cancel passes on a recall that reached the source after its timer was taken over.
func (g *giver) cancel(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := g.admin.Edit(ctx, adminapi.Cancel, id, adminapi.Edit{})
	if err == nil {
		g.cancelled++
	} else if answer.Outcome != adminapi.NotFound && answer.Outcome != adminapi.TooLate {
		return fmt.Errorf("--to-admin: %w", err)
	}
	return nil
}

// checkTarget makes sure that the admin address is the target's. Another tminus would take the
// messages too, and deliver them elsewhere. So a parked message is put in there, and looked for here.
func (g *giver) checkTarget(ctx context.Context, q Queue) error {
	if g.stored != nil {
		return nil
	}
	if isTminus, err := g.to.isTminus(ctx, q); err != nil {
		return err
	} else if !isTminus {
		return errors.New("the target is not tminus, so it cannot take over delays; " +
			"if a tminus is in front of it, give that one's address with --to and --adopt")
	}
	stored, err := g.to.storedNames(ctx, q, g.state.To)
	if err != nil {
		return err
	}
	topic := stored.wire(g.state.To.bare(q.Topic))
	id := delay.MakeID(sequenceOf(g.state.ID, 0), delay.Lane{Broker: q.Broker, Topic: topic, Queue: q.ID})
	now := adminapi.Time(time.Now().UnixMilli())
	trial := adminapi.Entry{
		ID:    codec.OffsetID{Host: netip.AddrPortFrom(netip.IPv4Unspecified(), 0), Offset: int64(id)}.String(),
		Topic: topic, Broker: q.Broker, Queue: q.ID, Level: 1, Due: now, Accepted: now, Born: now, Group: g.to.group,
		Parked: true, Remark: "a trial by tminus bridge finish; cancel it if it stays",
		Properties: map[string]string{}, Body: []byte("trial"),
	}
	if _, err := g.importAll(ctx, []adminapi.Entry{trial}, adminapi.ImportOptions{}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	reply, viewErr := g.to.view(ctx, q, id)
	if _, err := g.admin.Edit(ctx, adminapi.Cancel, trial.ID, adminapi.Edit{}); err != nil {
		return fmt.Errorf("--to-admin: %w", err)
	} else if viewErr != nil {
		return viewErr
	} else if reply.Code != codec.Success {
		return fmt.Errorf("--to-admin %s is not the tminus at --to, which says of a trial message: %.200q; "+
			"give the target's own admin address", g.admin.Base, reply.Remark)
	}
	g.stored = &stored
	return nil
}

// sequenceOf numbers a record by its place in a log, which keeps the order of those that are due together.
// The numbers lie in the top sixteenth of their range, which tminus does not give out.
func sequenceOf(log string, logOffset int64) uint64 {
	const span, shortestRecord = 1 << 50, 64
	start := newFingerprint(nil, log)
	return 15*span + (binary.BigEndian.Uint64(start[:])+uint64(logOffset)/shortestRecord)%span
}

// idOf returns the TMINUS_ID that a delay has on the target. It is the same whenever it is given.
func (g *giver) idOf(w *waiting, logOffset int64) string {
	if w.export != nil {
		return w.export.ID
	}
	host := w.message.StoreHost
	q := g.state.laneFor(w.Queue).sink.Target
	id := delay.MakeID(sequenceOf(w.Broker+" "+host.String(), logOffset),
		delay.Lane{Broker: q.Broker, Topic: q.Topic, Queue: q.ID})
	return codec.OffsetID{Host: host, Offset: int64(id)}.String()
}

// entryOf returns a delay as a line of an export. It has what a copy of it would have, after its due time.
func (g *giver) entryOf(ctx context.Context, w *waiting) (adminapi.Entry, error) {
	q := g.state.laneFor(w.Queue).sink.Target
	send := g.copyOf(w.message, q, w.Due.Time())
	send.Properties.Delete(compat.PropertyID, compat.PropertyLevel, compat.PropertyDue)
	rename := func(name string) string { return g.stored.wire(g.state.To.bare(name)) }
	if topic := send.Properties.Get(propertyRetryTopic); topic != "" {
		send.Properties.Set(propertyRetryTopic, rename(topic))
	}
	e := adminapi.Entry{
		ID: g.idOf(w, w.message.LogOffset), Topic: rename(q.Topic), Broker: q.Broker, Queue: q.ID, Level: w.level,
		Due: w.Due, Accepted: adminapi.Time(w.message.StoreTime), Born: adminapi.Time(send.BornTime),
		Group: rename(send.Group), AccessKey: g.cfg.To.Credentials.AccessKey, Flag: send.Flag, SysFlag: send.SysFlag,
		ReconsumeTimes: send.ReconsumeTimes, MaxReconsumeTimes: send.MaxReconsumeTimes,
		Template: send.Template, TemplateQueues: send.TemplateQueues,
		Properties: map[string]string{}, Body: append([]byte{}, send.Body...),
	}
	if text := codec.FormatProperties(send.Properties); !utf8.ValidString(text) {
		e.ExactProperties = []byte(text)
	}
	for _, p := range send.Properties {
		e.Properties[p.Name] = p.Value
	}
	if held := w.export; held != nil {
		e.Timer = held.Timer
		e.Parked = held.Parked
		e.Remark = held.Remark
		e.MaybeSent = held.MaybeSent
	}
	if e.Level == 0 {
		settings, err := g.to.Settings(ctx, q)
		if err != nil {
			return e, err
		}
		e.Level, _ = policy.Policy{}.Table(settings).Covering(w.Due.Time().Sub(e.Accepted.Time()))
	}
	return e, nil
}
