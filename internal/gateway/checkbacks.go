package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// maxProducerGroups keeps tminus's heartbeat below what a broker takes.
	maxProducerGroups = 5000
	maxGroupsJoined   = 256
	// maxChecksWaiting bounds what waits for one producer. A broker asks again about what is dropped.
	maxChecksWaiting = 4096
)

// CheckBack is a broker's question about a half.
type CheckBack struct {
	// Message has its topic as the producer named it.
	consume.Message
	TransactionID string
}

// Producer is a client that can be asked about transactions, and that brokers cannot see.
type Producer struct {
	gateway *Gateway
	link    *Link
	ready   chan struct{} // there may be checks

	// Under the mutex of the producers.
	who         Identity
	groups      map[string]compat.Renaming // by the broker's name
	sendsHalves bool
	checks      []*CheckBack
	left        bool
}

type producers struct {
	mu     sync.Mutex
	groups map[string]*producerGroup
}

type producerGroup struct {
	members []*Producer
	turn    int
}

// NewProducer returns one that is in no group. [Producer.Leave] must follow.
func (l *Link) NewProducer() *Producer {
	return &Producer{gateway: l.gateway, link: l, ready: make(chan struct{}, 1), groups: map[string]compat.Renaming{}}
}

// Join makes the producer one of those that are asked about a group's transactions. Those that have sent
// a half are asked first, since other producers may have no checker.
func (p *Producer) Join(who Identity, name string, sendsHalves bool) {
	g := p.gateway
	req := codec.NewRequest(codec.EndTransaction, wire.Field(wire.FieldProducerGroup, name))
	renaming := g.cfg.Namespace.ToBroker(req, func(string, compat.Renaming) {})
	name = req.Fields.Get(wire.FieldProducerGroup)
	if compat.CheckName(name) != nil {
		return
	}

	all := &g.producers
	all.mu.Lock()
	defer all.mu.Unlock()
	p.who = who
	p.sendsHalves = p.sendsHalves || sendsHalves
	if _, joined := p.groups[name]; joined || p.left {
		return
	}
	group := all.groups[name]
	if len(p.groups) >= maxGroupsJoined || group == nil && len(all.groups) >= maxProducerGroups {
		g.cfg.Logger.Warn("a producer gets no check-backs for a group, as there are too many groups",
			"group", name, "limit_for_each", maxGroupsJoined, "limit_in_all", maxProducerGroups)
		return
	}
	if group == nil {
		group = &producerGroup{}
		all.groups[name] = group
		g.cfg.Upstream.JoinProducers(name, g.passCheck)
	}
	group.members = append(group.members, p)
	p.groups[name] = renaming
}

// Leave takes the producer out of every group.
func (p *Producer) Leave() {
	all := &p.gateway.producers
	all.mu.Lock()
	defer all.mu.Unlock()
	for name := range p.groups {
		group := all.groups[name]
		group.members = slices.DeleteFunc(group.members, func(other *Producer) bool { return other == p })
		if len(group.members) == 0 {
			delete(all.groups, name)
			p.gateway.cfg.Upstream.LeaveProducers(name)
		}
	}
	for len(p.checks) > 0 {
		p.takeCheck()
	}
	clear(p.groups)
	p.left = true
}

// takeCheck needs the mutex.
func (p *Producer) takeCheck() *CheckBack {
	check := p.checks[0]
	p.checks[0] = nil
	p.checks = p.checks[1:]
	p.link.Charge(-len(check.Body))
	return check
}

// NextCheck waits for one. It returns nil if ctx ends first.
func (p *Producer) NextCheck(ctx context.Context) *CheckBack {
	all := &p.gateway.producers
	for {
		var check *CheckBack
		all.mu.Lock()
		if len(p.checks) > 0 {
			check = p.takeCheck()
		}
		all.mu.Unlock()
		if check != nil {
			check.Message = p.gateway.cfg.Consumers.NewMessage(&check.Record)
			return check
		}
		select {
		case <-p.ready:
		case <-ctx.Done():
			return nil
		}
	}
}

// passCheck gives a broker's request to one producer. Two answers could commit the message twice.
func (g *Gateway) passCheck(broker string, req *codec.Command) {
	raw, _, err := codec.NextRecord(req.Body)
	number, numberErr := req.Fields.Int64("tranStateTableOffset")
	logOffset, offsetErr := req.Fields.Int64("commitLogOffset")
	if err := errors.Join(err, numberErr, offsetErr); err != nil {
		g.cfg.Logger.Warn("cannot read a broker's check-back", "broker", broker, "error", err)
		return
	}
	policy.Restore(&raw)
	half := raw.Decode()
	t := transaction{
		broker: broker, group: half.Properties.Get(codec.PropertyProducerGroup), number: number, logOffset: logOffset,
		uniqueKey: half.Properties.Get(codec.PropertyUniqueKey),
	}
	if half.Topic == g.cfg.Staging {
		Unstage(&half)
	}
	t.topic = half.Topic

	g.producers.mu.Lock()
	defer g.producers.mu.Unlock()
	p := g.pickProducer(t.group, half.Topic)
	if p == nil {
		return
	}
	named := wire.AboutTopic(codec.EndTransaction, half.Topic)
	p.groups[t.group].ToClient(named, named.Code)
	half.Topic = named.Fields.Get(wire.FieldTopic)
	p.link.Charge(len(half.Body))
	p.checks = append(p.checks, &CheckBack{Message: consume.Message{Record: half}, TransactionID: t.id()})
	select {
	case p.ready <- struct{}{}:
	default:
	}
}

// pickProducer takes in turn those that may send to the topic. It needs the mutex.
func (g *Gateway) pickProducer(name, topic string) *Producer {
	group := g.producers.groups[name]
	if group == nil {
		return nil
	}
	group.turn++
	var second *Producer
	for i := range group.members {
		p := group.members[(group.turn+i)%len(group.members)]
		caller, err := g.Identify(p.who)
		if err != nil || caller.MayPublish(topic) != nil || len(p.checks) >= maxChecksWaiting || p.link.Congested() {
			continue
		}
		if p.sendsHalves {
			return p
		}
		second = cmp.Or(second, p)
	}
	return second
}
