package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/delay"
)

const portsKey = "ports"

// brokerID names one process: a master, or one of its slaves.
type brokerID struct {
	Name string `json:"broker"`
	ID   int64  `json:"id"`
}

type assignment struct {
	brokerID
	Port uint16 `json:"port"`
}

// ports gives each broker a port of its own, because old clients never say which
// broker they mean. The assignments are in the store, so they outlast a restart,
// which clients' cached routes do too, and are the same on every replica.
type ports struct {
	home   netip.AddrPort // the name-server port, whose host they share
	span   PortRange
	meta   delay.Meta
	serve  func(net.Listener, brokerID)
	logger *slog.Logger

	open sync.Map // brokerID to uint16; event loops read it

	mu        sync.Mutex // held while binding and storing
	listeners []net.Listener
	closed    bool
}

func newPorts(cfg Config, serve func(net.Listener, brokerID)) *ports {
	home, _ := netip.ParseAddrPort(cfg.Listener.Addr().String()) // a TCP listener's always parses
	return &ports{home: home, span: cfg.BrokerPorts, meta: cfg.Meta, serve: serve, logger: cfg.Logger, listeners: []net.Listener{cfg.Listener}}
}

// share serves a broker on the name-server port, and on its VIP port if that is free.
func (p *ports) share(b brokerID) {
	p.open.Store(b, p.home.Port())
	vip, err := p.listen(p.home.Port() - vipGap)
	if err != nil {
		p.logger.Warn("the VIP port is not free; Java clients up to 4.4 need it, or vipChannelEnabled=false", "error", err)
		return
	}
	p.listeners = append(p.listeners, vip)
	p.serve(vip, b)
}

// lookup returns a broker's port, if it has one yet. It does not wait.
func (p *ports) lookup(b brokerID) (uint16, bool) {
	v, _ := p.open.Load(b)
	port, ok := v.(uint16)
	return port, ok
}

// ensure returns a broker's port, which is being served by then.
func (p *ports) ensure(ctx context.Context, b brokerID) (uint16, error) {
	if port, ok := p.lookup(b); ok {
		return port, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if port, ok := p.lookup(b); ok {
		return port, nil
	} else if p.closed {
		return 0, errors.New("tminus is shutting down")
	}

	var bound pair
	err := delay.Update(ctx, p.meta, portsKey, func(old []byte) ([]byte, error) {
		bound.close() // from an attempt that another replica got ahead of
		all, err := parseAssignments(old)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(all, func(a assignment) bool { return a.brokerID == b }); i >= 0 {
			if p.span.has(all[i].Port) {
				if bound, err = p.bind(all[i].Port); err == nil || !p.span.isAny() {
					return old, err
				}
			}
			all = slices.Delete(all, i, i+1)
		}
		if bound, err = p.bindUnassigned(all); err != nil {
			return nil, err
		}
		return json.Marshal(append(all, assignment{b, bound.port}))
	})
	if err != nil {
		bound.close()
		return 0, fmt.Errorf("a port for broker %s (id %d): %w", b.Name, b.ID, err)
	}
	p.listeners = append(p.listeners, bound.main, bound.vip)
	p.serve(bound.main, b)
	p.serve(bound.vip, b)
	p.open.Store(b, bound.port)
	p.logger.Info("serving a broker", "broker", b.Name, "id", b.ID, "addr", bound.main.Addr().String())
	return bound.port, nil
}

func parseAssignments(stored []byte) (all []assignment, err error) {
	if stored != nil {
		err = json.Unmarshal(stored, &all)
	}
	return all, err
}

// reopen serves every port that the store has assigned.
func (p *ports) reopen(ctx context.Context) error {
	stored, err := p.meta.Load(ctx, portsKey)
	if err != nil {
		return fmt.Errorf("read the brokers' ports: %w", err)
	}
	all, err := parseAssignments(stored)
	for _, a := range all {
		if _, err := p.ensure(ctx, a.brokerID); err != nil {
			return err
		}
	}
	return err
}

// follow picks up what other replicas assign: a load balancer may send their clients here.
func (p *ports) follow(ctx context.Context) {
	complain := rate.Sometimes{Interval: time.Minute}
	for {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
		if err := p.reopen(ctx); err != nil && ctx.Err() == nil {
			complain.Do(func() { p.logger.Error("cannot serve every broker", "error", err) })
		}
	}
}

func (p *ports) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, l := range p.listeners {
		_ = l.Close()
	}
}
