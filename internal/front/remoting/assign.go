package remoting

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
)

// A port is taken from a broker only when the range is full, and the name server no longer lists that broker.
//
// A slave's port goes at once to another id of the same name, which has the same messages. For any other
// broker, a client's cached route would lead to the wrong one. So the port is retired first:
//
//  1. The replica that needs a port puts a mark on the assignment.
//  2. Any replica on which the port is used removes the mark.
//  3. A replica that has seen the same mark for retireAfter stops serving the port.
//  4. After reuseAfter, the port may be assigned again.
//
// Each replica times a mark from when it first saw it, so their clocks need not agree.
const (
	// retireAfter is four times as long as clients go between look-ups, and between heartbeats.
	retireAfter = 2 * time.Minute
	reuseAfter  = retireAfter + 10*time.Second

	portsKey = "ports"
)

// assignment is an item of the stored list.
type assignment struct {
	brokerID
	Port uint16 `json:"port"`
	Mark string `json:"retiring,omitempty"` // random, so that a new mark differs from the last
}

// owns reports whether an assignment is the broker's.
func (b brokerID) owns(a assignment) bool { return a.brokerID == b }

// sighting is when this replica first saw a mark.
type sighting struct {
	broker brokerID
	since  time.Time
}

// plan is one attempt to bring the stored assignments, and this replica's listeners, up to date.
type plan struct {
	*ports
	now    time.Time
	needed map[brokerID]*need

	all        []assignment
	fresh      map[brokerID]pair // bound, and to be served once all is stored
	failures   map[brokerID]error
	unbindable error
	registered *codec.Route // nil until it is needed
}

// sync serves the assigned ports, and assigns those that are needed. Only one may run at a time.
// The error is the store's.
func (p *ports) sync(ctx context.Context, now time.Time) error {
	p.mu.Lock()
	maps.DeleteFunc(p.needs, func(_ brokerID, n *need) bool { return now.Sub(n.asked) > needLasts })
	attempt := &plan{ports: p, now: now, needed: maps.Clone(p.needs)}
	p.mu.Unlock()

	err := delay.Update(ctx, p.meta, portsKey, func(old []byte) ([]byte, error) { return attempt.change(ctx, old) })
	if err != nil {
		attempt.discard()
		p.withdrawRetired(now)
		err = fmt.Errorf("the store of the brokers' ports: %w", err)
	}
	for b, bound := range attempt.fresh {
		p.publish(b, bound)
	}
	attempt.report(err)
	return err
}

// withdrawRetired is for a replica that cannot reach the store. The others may still, and will reuse the ports.
func (p *ports) withdrawRetired(now time.Time) {
	for _, first := range p.marks {
		if bound := p.binding(first.broker); bound != nil && now.Sub(first.since) >= retireAfter {
			p.withdraw(bound)
		}
	}
}

func (p *plan) discard() {
	for _, bound := range p.fresh {
		bound.close()
	}
	p.fresh = map[brokerID]pair{}
}

// change runs again if another replica stores a change first.
func (p *plan) change(ctx context.Context, old []byte) ([]byte, error) {
	p.discard()
	p.all = nil
	p.failures = map[brokerID]error{}
	p.unbindable = nil
	if old != nil {
		if err := json.Unmarshal(old, &p.all); err != nil {
			return nil, err
		}
	}
	stored := slices.Clone(p.all)

	p.readMarks()
	for _, bound := range p.bindings() {
		p.check(bound)
	}
	for _, b := range p.unserved() {
		p.failures[b] = p.place(ctx, b)
	}
	if slices.Equal(p.all, stored) {
		return old, nil
	}
	return json.Marshal(p.all)
}

// readMarks times the marks, and removes those of ports that are in use.
func (p *plan) readMarks() {
	marks := map[string]sighting{}
	for i, a := range p.all {
		if a.Mark == "" {
			continue
		}
		first, seen := p.marks[a.Mark]
		bound := p.binding(a.brokerID)
		if !seen {
			first = sighting{broker: a.brokerID, since: p.now}
		}
		if !seen && bound != nil {
			bound.used.Store(false) // only what comes after the mark counts
		}
		marks[a.Mark] = first
		if p.needed[a.brokerID] != nil || bound != nil && bound.used.Load() {
			p.all[i].Mark = ""
		}
	}
	p.marks = marks
}

func (p *plan) markedFor(a assignment) time.Duration {
	first, seen := p.marks[a.Mark]
	if !seen {
		return 0
	}
	return p.now.Sub(first.since)
}

// check withdraws a binding that the store contradicts. A replica with another range may have
// moved the broker, and then this one keeps its own port.
func (p *plan) check(bound *binding) {
	i := slices.IndexFunc(p.all, bound.broker.owns)
	given := slices.ContainsFunc(p.all, func(a assignment) bool {
		return a.Port == bound.port && a.brokerID != bound.broker
	})
	switch {
	case given:
		p.withdraw(bound)
	case i < 0: // the store has lost it
		p.all = append(p.all, assignment{brokerID: bound.broker, Port: bound.port})
	case p.markedFor(p.all[i]) >= retireAfter:
		p.withdraw(bound)
	case p.all[i].Port != bound.port && !p.span.isAny() && p.span.has(p.all[i].Port):
		p.withdraw(bound)
	}
}

// unserved returns the brokers that should have a port here and have none, masters first.
func (p *plan) unserved() []brokerID {
	brokers := slices.Collect(maps.Keys(p.needed))
	for _, a := range p.all {
		if p.markedFor(a) < retireAfter {
			brokers = append(brokers, a.brokerID)
		}
	}
	slices.SortFunc(brokers, func(a, b brokerID) int {
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Name, b.Name))
	})
	return slices.DeleteFunc(slices.Compact(brokers), func(b brokerID) bool { return p.binding(b) != nil })
}

// place binds a broker's assigned port, or else a new one.
func (p *plan) place(ctx context.Context, b brokerID) error {
	i := slices.IndexFunc(p.all, b.owns)
	if i >= 0 && p.span.has(p.all[i].Port) {
		bound, err := p.bind(p.all[i].Port)
		if err == nil {
			p.fresh[b] = bound
			return nil
		}
		if !p.span.isAny() {
			p.unbindable = fmt.Errorf("a port for %s: %w", b, err)
			return err
		}
	}
	if i < 0 && p.needed[b] == nil { // its port has just gone to another
		return nil
	}

	bound, err := p.bindUnassigned(slices.DeleteFunc(slices.Clone(p.all), b.owns))
	if errors.Is(err, errRangeFull) && p.needed[b] != nil {
		bound, err = p.reclaim(ctx, b, err)
	}
	if err != nil {
		return err
	}
	p.fresh[b] = bound
	p.all = append(slices.DeleteFunc(p.all, b.owns), assignment{brokerID: b, Port: bound.port})
	return nil
}

// reclaim takes for b the port of a broker that is gone. If none can be had yet, it starts
// to retire them all, and returns full.
func (p *plan) reclaim(ctx context.Context, b brokerID, full error) (pair, error) {
	if p.registered == nil {
		listed, _ := p.list(ctx) // without the name server's word, no broker is known to be gone
		p.registered = cmp.Or(listed, &codec.Route{})
	}
	if !p.isRegistered(b) {
		return pair{}, full
	}
	gone := func(a assignment) bool { return p.span.has(a.Port) && !p.isRegistered(a.brokerID) }
	i := slices.IndexFunc(p.all, func(a assignment) bool {
		return gone(a) && (a.Name == b.Name && a.ID != codec.MasterID || p.markedFor(a) >= reuseAfter)
	})
	if i >= 0 {
		return p.takeOver(i)
	}
	if !slices.ContainsFunc(p.all, gone) {
		return pair{}, full
	}
	for i, a := range p.all {
		if gone(a) && a.Mark == "" {
			p.all[i].Mark = rand.Text()
		}
	}
	return pair{}, fmt.Errorf("%w; or wait until no client has used the port of a broker that is gone for %s",
		full, delay.FormatDuration(retireAfter))
}

func (p *plan) isRegistered(b brokerID) bool { return client.AddrIn(p.registered, b.Name, b.ID) != "" }

func (p *plan) takeOver(i int) (pair, error) {
	old := p.all[i]
	if bound := p.binding(old.brokerID); bound != nil {
		p.withdraw(bound)
	}
	p.fresh[old.brokerID].close()
	delete(p.fresh, old.brokerID)
	p.all = slices.Delete(p.all, i, i+1)
	return p.bind(old.Port)
}

// report tells look-ups, /readyz and the log how the attempt went. It logs only changes.
func (p *plan) report(storeErr error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if storeErr == nil {
		if p.unbindable != nil && p.unbound == nil {
			p.logger.Error("cannot serve every broker", "error", p.unbindable)
		}
		p.unbound = p.unbindable
	}
	for b, n := range p.needed {
		first := n.err == nil
		if first {
			close(n.tried)
		}
		if p.binding(b) != nil {
			delete(p.needs, b)
			continue
		}
		n.err = cmp.Or(storeErr, p.failures[b], errPortPending)
		if first {
			p.logger.Error("a broker has no port, and is left out of routes",
				"broker", b.Name, "id", b.ID, "error", n.err)
		}
	}
}
