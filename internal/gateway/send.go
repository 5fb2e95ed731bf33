package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// maxBody leaves room in a frame for the largest header.
const maxBody = codec.MaxFrameSize - 256<<10

// Origin is where a send comes from.
type Origin struct {
	Identity Identity
	Client   netip.AddrPort
	// Host is where the client reaches tminus. The id of a held message has it.
	Host netip.AddrPort
}

// Sent is the answer to a send that is stored.
type Sent struct {
	Receipt
	Broker string
	// QueueOffset is -1 for a message that tminus holds.
	QueueOffset int64
	// Code is 0, or the broker's 10 to 12: it has the message, but could not flush or replicate it in time.
	Code codec.Code
}

// Send takes a message through every check, and returns once tminus or a broker has it.
// If the message names no broker, the gateway chooses its queue. For the error, see [AsError].
// After an error the body may still be being sent, so the caller must not reuse its bytes.
func (g *Gateway) Send(ctx context.Context, from Origin, message codec.Send) (Sent, error) {
	g.AddUnanswered(1) // before the next check, so that a stop cannot miss it
	defer g.AddUnanswered(-1)
	if g.Draining() {
		return Sent{}, g.RefuseForStop()
	}
	if err := checkFrameSize(&message); err != nil {
		return Sent{}, err
	}
	req := message.Command()
	if reply, err := g.runInterceptor(ctx, req); err != nil {
		return Sent{}, err
	} else if reply != nil {
		return readReply(message.Broker, reply)
	}

	admission, err := g.Admit(req, wire.Send, message.Broker, from.Identity, func(string, compat.Renaming) {})
	if err != nil {
		g.NoteDenied(from.Client, req.Code, err)
		return Sent{}, err
	}
	message, err = codec.ParseSend(req) // with the broker's names
	if err == nil && message.Broker == "" {
		err = g.chooseQueue(ctx, &message)
	}
	if err != nil {
		return Sent{}, err
	}

	s := Submission{Command: message.Command()}
	s.Caller = admission.Caller
	s.Broker = message.Broker
	s.BrokerDown = g.cfg.Upstream.Trouble(message.Broker) != nil
	s.Host = from.Host
	return g.submit(ctx, &s)
}

// checkFrameSize refuses what would make a broker close the connection, which releases use too.
// A smaller message is left to the broker's own limit.
func checkFrameSize(message *codec.Send) error {
	if size := codec.PropertiesSize(message.Properties); size > codec.MaxPropertiesSize {
		return policy.Illegal(policy.ReasonSize,
			"the properties take %d bytes, and the limit is %d; move data into the body", size, codec.MaxPropertiesSize)
	}
	if size := len(message.Body); size > maxBody {
		return policy.Illegal(policy.ReasonSize,
			"the body takes %d bytes, and the limit is %d; send less", size, maxBody)
	}
	return nil
}

func (g *Gateway) submit(ctx context.Context, s *Submission) (Sent, error) {
	delayed, err := g.Inspect(s)
	if err != nil {
		return Sent{}, err
	}
	if delayed {
		receipt, held, err := g.Accept(ctx, s)
		if err != nil {
			return Sent{}, err
		}
		if held {
			return Sent{Receipt: receipt, Broker: s.Broker, QueueOffset: -1}, nil
		}
	}

	g.Sign(s.Command, s.Caller, s.Broker, true)
	reply, err := g.cfg.Upstream.Call(ctx, s.Broker, s.Command)
	if err == nil {
		return readReply(s.Broker, reply)
	}
	if ctx.Err() == nil { // otherwise it was the caller who gave up
		g.Counters.Outage.Add(1)
	}
	if errors.Is(err, client.ErrNotSent) {
		return Sent{}, policy.Unavailable(policy.ReasonUpstream, "cannot reach broker %s; try again", s.Broker)
	}
	return Sent{}, policy.Unavailable(policy.ReasonUpstream,
		"broker %s did not answer, and may have stored the message; sending it again may repeat it", s.Broker)
}

func readReply(broker string, reply *codec.Command) (Sent, error) {
	if !reply.Code.IsStored() {
		return Sent{}, &Error{Code: reply.Code, Remark: reply.Remark}
	}
	queue, queueErr := reply.Fields.Int64("queueId")
	offset, offsetErr := reply.Fields.Int64("queueOffset")
	if err := errors.Join(queueErr, offsetErr); err != nil {
		return Sent{}, fmt.Errorf("broker %s has stored the message, but its receipt cannot be read: %w", broker, err)
	}
	return Sent{Broker: broker, QueueOffset: offset, Code: reply.Code, Receipt: Receipt{
		ID:            reply.Fields.Get("msgId"),
		Queue:         int32(queue),
		RecallHandle:  reply.Fields.Get("recallHandle"),
		TransactionID: reply.Fields.Get("transactionId"),
		Region:        reply.Fields.Get(codec.PropertyRegion),
		TraceOn:       reply.Fields.Get(codec.PropertyTraceOn) == "true",
	}}, nil
}
