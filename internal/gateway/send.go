package gateway

import (
	"context"
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
)

// maxBody leaves room in a frame for the largest header.
const maxBody = codec.MaxFrameSize - 256<<10

// Sent is the answer to a send that is stored.
type Sent struct {
	Receipt
	Broker string

	topic string // as the broker knows it
}

// Send takes a message through every check, and returns once tminus or a broker has it.
// If the message names no broker, the gateway chooses its queue. For the error, see [AsError].
// After an error the body may still be being sent, so the caller must not reuse its bytes.
func (g *Gateway) Send(ctx context.Context, from Origin, message codec.Send) (Sent, error) {
	return g.send(ctx, from, message, false)
}

// send is told whether the message is a half that no broker is to coordinate.
func (g *Gateway) send(ctx context.Context, from Origin, message codec.Send, kept bool) (Sent, error) {
	if err := checkFrameSize(&message); err != nil {
		return Sent{}, err
	}
	req := message.Command()
	if reply, err := g.runInterceptor(ctx, req); err != nil {
		return Sent{}, err
	} else if reply != nil {
		return sentTo(message.Broker, reply, nil)
	}

	admission, err := g.admit(from, req, message.Broker)
	if err != nil {
		return Sent{}, err
	}
	message, err = codec.ParseSend(req) // with the broker's names
	if err == nil && message.Broker == "" {
		err = g.chooseQueue(ctx, &message, from.PickQueue)
	}
	if err != nil {
		return Sent{}, err
	}

	s := Submission{Command: message.Command(), kept: kept}
	s.Caller = admission.Caller
	s.Broker = message.Broker
	s.BrokerDown = g.cfg.Upstream.Trouble(message.Broker) != nil
	s.Host = from.Host
	s.Client = from.Client
	s.Protocol = from.Protocol
	sent, err := g.submit(ctx, &s)
	sent.topic = message.Topic
	return sent, err
}

// MaxBody returns the largest body that every broker is known to take.
func (g *Gateway) MaxBody() int {
	var limits []int
	for _, broker := range g.cfg.Upstream.BrokerNames() {
		limits = append(limits, policy.SizeLimit(g.cfg.Upstream.KnownSettings(broker)))
	}
	if len(limits) == 0 {
		return policy.SizeLimit(compat.Settings{})
	}
	return slices.Min(limits)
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
			return Sent{Receipt: receipt, Broker: s.Broker}, nil
		}
	}

	g.Sign(s.Command, s.Caller, s.Broker, true)
	reply, err := g.cfg.Upstream.Call(ctx, s.Broker, s.Command)
	if err != nil && ctx.Err() == nil { // otherwise it was the caller who gave up
		g.Counters.Outage.Add(1)
	}
	return sentTo(s.Broker, reply, err)
}

func sentTo(broker string, reply *codec.Command, callErr error) (Sent, error) {
	receipt, err := hold.ReadReceipt(broker, reply, callErr)
	if err != nil {
		return Sent{}, err
	}
	return Sent{Receipt: receipt, Broker: broker}, nil
}
