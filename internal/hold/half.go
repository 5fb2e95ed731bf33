package hold

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/packed"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/timers"
)

// A transaction with a delay or a name
//
// The broker goes on coordinating it, but the half is for the staging topic, and has the producer's message
// in its body. So no commit can publish it early, through whatever that comes.
//
//  1. The store records the half, under a hash of that body. It gets its place among the steps of its name.
//  2. The broker gets the half, and the producer the broker's receipt. Check-backs are unwrapped on their way.
//  3. A commit puts the half in the staging topic. A leader reads that topic (commits.go).
//  4. One write of the store deletes the record of step 1, and takes the step.
//
// Step 4 needs that record. So a repeated commit changes nothing, and nor does anything else that is put in
// the topic. After a rollback, or a kill between the first two steps, the record is left until its deadline.

const (
	stagedVersion = 1
	// minHalfLife is the least time that a half has to commit, and its commit to be read.
	minHalfLife = 7 * 24 * time.Hour
)

// staged is the body of a half in the staging topic.
type staged struct {
	step       timers.Step // its payload is an envelope
	envelope   Envelope
	properties string // as the producer sent them
}

func (h *staged) encode() []byte {
	step := &h.step
	m := &step.Message
	b := packed.AppendInts(nil, stagedVersion, int64(m.ID), int64(m.Lane.Level), m.Accepted, step.Twin)
	b = packed.AppendBool(packed.AppendBool(b, step.Cancel), step.Absolute)
	return append(packed.AppendTexts(b, m.Timer, step.By, h.properties), m.Payload...)
}

var errNotStaged = errors.New("it is not a half that tminus has staged")

// openStaged is given the broker that has the half.
func openStaged(body []byte, broker string) (h staged, err error) {
	r := packed.Reader{Rest: body}
	if version := r.Int(); version > stagedVersion {
		return h, fmt.Errorf("a half was %w: its version is %d", delay.ErrNewerFormat, version)
	}
	entry := delay.Entry{
		ID: delay.ID(r.Int()), Lane: delay.Lane{Broker: broker, Level: int(r.Int())}, Accepted: r.Int(),
	}
	h.step = timers.Step{Twin: r.Int(), Cancel: r.Bool(), Absolute: r.Bool()}
	entry.Timer = r.Text()
	h.step.By = r.Text()
	h.properties = r.Text()
	if h.envelope, err = openEnvelope(r.Rest); err != nil || !entry.ID.Valid() {
		return h, errNotStaged
	}
	entry.Lane.Topic = h.envelope.Send.Topic
	entry.Lane.Queue = h.envelope.Send.Queue
	h.step.Message = h.envelope.message(entry, h.step.By)
	return h, nil
}

// stage takes a half that has been admitted, and returns the broker's receipt for it.
func (s *Service) stage(ctx context.Context, r *Request, step *timers.Step, settings compat.Settings) (Receipt, error) {
	topic := s.cfg.Policy.Staging
	if settings.Proxy {
		return Receipt{}, policy.Illegal(policy.ReasonTransaction,
			"behind Apache's proxy, tminus cannot read topic %s, which a transaction with %s needs; "+
				"send it outside the transaction", topic, r.need())
	}
	if err := s.cfg.Cluster.OpenStaging(ctx, r.Broker); err != nil {
		return Receipt{}, err
	}
	if !r.ask.Kept {
		if err := s.commits.watch(ctx, r.Broker); err != nil {
			return Receipt{}, err
		}
	}

	body := (&staged{step: *step, properties: codec.FormatProperties(r.Send.Properties)}).encode()
	id := step.Message.ID
	deadline := r.arrived.Add(max(minHalfLife, 2*settings.Retention)).UnixMilli()
	prepared, err := s.Schedule.tableOf(id).Prepare(ctx, timers.HalfKey(id, body), step, deadline)
	if err != nil {
		return Receipt{}, err
	}
	if !prepared {
		return Receipt{}, refuseTwin(step.Message.Timer)
	}

	half := policy.Staged(&r.Send, r.Broker, topic, body)
	if r.ask.Kept {
		makePlain(&half)
	}
	reply, err := s.cfg.Cluster.Stage(ctx, &half)
	receipt, err := ReadReceipt(r.Broker, reply, err)
	if refusal, ok := errors.AsType[*policy.Refusal](err); ok {
		refusal.Remark = "the half for topic " + topic + ": " + refusal.Remark
	}
	receipt.ID = withHost(receipt.ID, r.Host)
	receipt.Queue = step.Message.Lane.Queue
	receipt.Half = id
	return receipt, err
}

// need says what makes a transaction need the staging topic.
func (t *Ticket) need() string {
	if t.ask.Kept {
		return "no producer group"
	}
	return t.ask.String()
}

// Unstage makes the half in a check-back the message that its producer sent. It must be of the staging topic.
// It returns the half's id, or 0 if the record is no half.
func Unstage(half *codec.Record) delay.ID {
	h, err := openStaged(half.Body, "")
	if err != nil {
		return 0
	}
	sent := &h.envelope.Send
	half.Topic = sent.Topic
	half.Queue = sent.Queue
	half.Flag = sent.Flag
	half.SysFlag |= sent.SysFlag
	half.Body = sent.Body

	fromBroker := half.Properties
	half.Properties = codec.ParseProperties(h.properties)
	for _, p := range fromBroker {
		half.Properties.Set(p.Name, p.Value)
	}
	half.Properties.Set(codec.PropertyRealTopic, sent.Topic)
	half.Properties.Set(codec.PropertyRealQueue, fmt.Sprint(sent.Queue))
	half.Properties.Delete(propertyKept)
	return h.step.Message.ID
}
