package remoting

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
)

const (
	// syncPeriod is how often the store is read for what other replicas have assigned.
	syncPeriod = time.Second
	// syncTimeout bounds one attempt.
	syncTimeout = 5 * time.Second
	// portPatience is how long a look-up waits for a new port. Clients give it 3 s in all.
	portPatience = 1500 * time.Millisecond
	// needLasts is how long after the last look-up that named it a broker still needs a port.
	needLasts = 5 * time.Minute
)

var errPortPending = errors.New("the store has not yet answered")

// brokerID names one process: a master, or one of its slaves.
type brokerID struct {
	Name string `json:"broker"`
	ID   int64  `json:"id"`
}

func (b brokerID) String() string { return fmt.Sprintf("broker %s (id %d)", b.Name, b.ID) }

// binding is a port that this replica serves.
type binding struct {
	pair
	broker brokerID
	used   atomic.Bool // a route has named it, or a client has sent it a frame
	closed atomic.Bool // so its clients are to be disconnected
}

// use is cheap enough for every read: it writes only when there is a change.
func (b *binding) use() {
	if !b.used.Load() {
		b.used.Store(true)
	}
}

// need is a broker that look-ups name, and that has no port here.
type need struct {
	asked    time.Time     // by the last look-up
	deadline time.Time     // until which look-ups wait for the first attempt
	tried    chan struct{} // closed after that
	err      error
}

// ports gives each broker a port of its own, because old clients never say which
// broker they mean. The assignments are in the store, so they outlast a restart,
// which clients' cached routes do too, and are the same on every replica.
// One goroutine binds and stores, so a slow store holds up no broker that has its port.
type ports struct {
	home   netip.AddrPort // the name-server port, whose host they share
	span   PortRange
	meta   delay.Meta
	logger *slog.Logger
	serve  func(net.Listener, *binding)
	list   func(context.Context) (*codec.Route, error) // the brokers that are registered now

	open sync.Map // brokerID to *binding; event loops read it
	wake chan struct{}

	marks map[string]sighting // by mark; the syncing goroutine's own

	mu      sync.Mutex
	needs   map[brokerID]*need
	unbound error // of a port that is assigned, and that other replicas may be handing out
	closed  bool
}

func newPorts(cfg Config, serve func(net.Listener, *binding)) *ports {
	home, _ := netip.ParseAddrPort(cfg.Listener.Addr().String()) // a TCP listener's always parses
	return &ports{
		home: home, span: cfg.BrokerPorts, meta: cfg.Meta, logger: cfg.Logger, serve: serve,
		list: func(ctx context.Context) (*codec.Route, error) {
			_, all, err := cfg.Cluster.Brokers(ctx, codec.NewRequest(codec.GetClusterInfo))
			return all, err
		},
		wake: make(chan struct{}, 1), needs: map[brokerID]*need{},
	}
}

// share serves a broker on the name-server port, and on its VIP port if that is free.
func (p *ports) share(b brokerID) {
	shared := &binding{pair: pair{port: p.home.Port()}, broker: b}
	p.open.Store(b, shared)
	vip, err := p.listen(p.home.Port() - vipGap)
	if err != nil {
		p.logger.Warn("the VIP port is not free; Java clients up to 4.4 need it, or vipChannelEnabled=false",
			"error", err)
		return
	}
	shared.vip = vip
	p.serve(vip, shared)
}

func (p *ports) binding(b brokerID) *binding {
	v, _ := p.open.Load(b)
	bound, _ := v.(*binding)
	return bound
}

func (p *ports) bindings() (all []*binding) {
	for _, v := range p.open.Range {
		bound, _ := v.(*binding)
		all = append(all, bound)
	}
	return all
}

// ensure returns the ports of those of the brokers that have one, which are being served by then.
// The error says why some other has none.
func (p *ports) ensure(ctx context.Context, brokers []brokerID) (found map[brokerID]uint16, err error) {
	needs := p.request(brokers, time.Now())
	found = map[brokerID]uint16{}
	for _, b := range brokers {
		n := needs[b]
		if n != nil {
			select {
			case <-n.tried:
			case <-time.After(time.Until(n.deadline)):
			case <-ctx.Done():
			}
		}
		if bound := p.binding(b); bound != nil {
			bound.use()
			found[b] = bound.port
		} else {
			err = fmt.Errorf("a port for %s: %w", b, p.reason(n))
		}
	}
	return found, err
}

// request notes the brokers that have no port, and returns their needs.
func (p *ports) request(brokers []brokerID, now time.Time) map[brokerID]*need {
	needs := map[brokerID]*need{}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range brokers {
		if p.binding(b) != nil {
			continue
		}
		if p.needs[b] == nil {
			p.needs[b] = &need{deadline: now.Add(portPatience), tried: make(chan struct{})}
			select {
			case p.wake <- struct{}{}:
			default:
			}
		}
		p.needs[b].asked = now
		needs[b] = p.needs[b]
	}
	return needs
}

func (p *ports) reason(n *need) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n == nil || n.err == nil {
		return errPortPending
	}
	return n.err
}

// leftOut returns how many brokers are being left out of routes.
func (p *ports) leftOut() (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.needs {
		if n.err != nil {
			count++
		}
	}
	return count
}

// ready returns why an assigned port is not served here, or nil.
func (p *ports) ready() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unbound
}

// follow serves what look-ups need and what other replicas assign: a load balancer may send their clients here.
func (p *ports) follow(ctx context.Context) {
	for {
		select {
		case <-time.After(syncPeriod):
		case <-p.wake:
		case <-ctx.Done():
			return
		}
		attempt, cancel := context.WithTimeout(ctx, syncTimeout)
		_ = p.sync(attempt, time.Now()) // it has logged what matters
		cancel()
	}
}

// publish begins to serve a pair.
func (p *ports) publish(b brokerID, bound pair) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		bound.close()
		return
	}
	served := &binding{pair: bound, broker: b}
	p.open.Store(b, served)
	p.serve(bound.main, served)
	p.serve(bound.vip, served)
	p.logger.Info("serving a broker", "broker", b.Name, "id", b.ID, "addr", bound.main.Addr().String())
}

// withdraw ends a binding. Its clients are disconnected, as they would use their
// connections for whichever broker has the address next.
func (p *ports) withdraw(bound *binding) {
	p.open.Delete(bound.broker)
	bound.closed.Store(true)
	bound.close()
	p.logger.Info("no longer serving a broker on its port",
		"broker", bound.broker.Name, "id", bound.broker.ID, "port", int(bound.port))
}

// close stops listening. Clients stay connected.
func (p *ports) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, bound := range p.bindings() {
		bound.close()
	}
}
