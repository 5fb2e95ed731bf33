package remoting

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// portWorld is a store, a name server and a clock, for replicas that are stepped by hand.
type portWorld struct {
	t          *testing.T
	now        time.Time
	span       PortRange
	stored     []byte
	registered []brokerID
	replicas   []*portReplica
}

type portReplica struct {
	*ports
	world  *portWorld
	cutOff bool // from the store
}

func (r *portReplica) Load(context.Context, string) ([]byte, error) {
	if r.cutOff {
		return nil, errors.New("the store is down")
	}
	return r.world.stored, nil
}

func (r *portReplica) Swap(_ context.Context, _ string, old, value []byte) (bool, error) {
	if string(old) != string(r.world.stored) {
		return false, nil
	}
	r.world.stored = value
	return true, nil
}

var (
	masterA = brokerID{Name: "a"}
	masterB = brokerID{Name: "b"}
	masterC = brokerID{Name: "c"}
)

// newPortWorld has two replicas, on loopback addresses of their own, with room for two brokers, which it serves.
func newPortWorld(t *testing.T, first, second brokerID) (w *portWorld, one, other *portReplica) {
	w = &portWorld{t: t, now: time.Now(), span: PortRange{First: 21911, Last: 21915}}
	one = w.addReplica("127.0.71.1")
	other = w.addReplica("127.0.71.2")
	probe, err := other.bind(w.span.First)
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		t.Skipf("this system has only one loopback address: %v", err)
	}
	probe.close()
	w.registered = []brokerID{first, second}
	one.request(w.registered, w.now)
	w.run(time.Second)
	return w, one, other
}

func (w *portWorld) addReplica(host string) *portReplica {
	r := &portReplica{world: w}
	r.ports = &ports{
		home: netip.AddrPortFrom(netip.MustParseAddr(host), 0), span: w.span, meta: r,
		logger: slog.New(slog.DiscardHandler),
		serve:  func(net.Listener, *binding) {}, list: w.list, needs: map[brokerID]*need{},
	}
	w.t.Cleanup(r.close)
	w.replicas = append(w.replicas, r)
	return r
}

func (w *portWorld) list(context.Context) (*codec.Route, error) {
	var all codec.Route
	for _, b := range w.registered {
		all.Brokers = append(all.Brokers, codec.Broker{Name: b.Name, Addrs: map[int64]string{b.ID: "somewhere"}})
	}
	return &all, nil
}

// run lets time pass. At no moment may two replicas serve one port for brokers of different names.
func (w *portWorld) run(d time.Duration) {
	w.t.Helper()
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(syncPeriod) {
		for _, r := range w.replicas {
			if err := r.sync(w.t.Context(), w.now); err != nil && !r.cutOff {
				w.t.Fatal(err)
			}
			names := map[uint16]string{}
			for _, r := range w.replicas {
				for _, bound := range r.bindings() {
					if name := names[bound.port]; name != "" && name != bound.broker.Name {
						w.t.Fatalf("port %d is both %s's and %s's", bound.port, name, bound.broker.Name)
					}
					names[bound.port] = bound.broker.Name
				}
			}
		}
	}
}

// expect checks a broker's port on every replica that has the store. 0 is none.
func (w *portWorld) expect(b brokerID, want uint16) {
	w.t.Helper()
	for n, r := range w.replicas {
		if got := cmp.Or(r.binding(b), &binding{}).port; got != want && !r.cutOff {
			w.t.Fatalf("replica %d has %s on port %d, want %d; stored: %s", n, b, got, want, w.stored)
		}
	}
}

func TestASlavesPortGoesAtOnceToItsSuccessor(t *testing.T) {
	slave1, slave2 := brokerID{Name: "a", ID: 1}, brokerID{Name: "a", ID: 2}
	w, one, _ := newPortWorld(t, masterA, slave2)
	w.registered = []brokerID{masterA, slave1}
	one.request(w.registered, w.now)
	w.run(time.Second)
	w.expect(masterA, w.span.First)
	w.expect(slave1, w.span.Last)
	w.expect(slave2, 0)
}

func TestAPortIsReusedOnlyOnceNoReplicaHasUsedItForAWhile(t *testing.T) {
	w, one, other := newPortWorld(t, masterA, masterB)
	w.registered = []brokerID{masterA, masterC}
	old := other.binding(masterB)
	for range 20 { // a client with an old route keeps sending heartbeats
		one.request(w.registered, w.now)
		w.run(30 * time.Second)
		old.use()
		w.expect(masterB, w.span.Last)
		w.expect(masterC, 0)
	}
	if one.leftOut() != 1 || one.ready() != nil {
		t.Fatalf("%d brokers are left out, and readiness is %v", one.leftOut(), one.ready())
	}

	w.run(retireAfter)
	w.expect(masterB, w.span.Last)
	var released []struct { // all that the first release reads
		Broker string `json:"broker"`
		ID     int64  `json:"id"`
		Port   uint16 `json:"port"`
	}
	if err := json.Unmarshal(w.stored, &released); err != nil || len(released) != 2 || released[1].Port != w.span.Last {
		t.Fatalf("stored %s: %v", w.stored, err)
	}

	w.run(5 * time.Second)
	w.expect(masterB, 0)
	w.expect(masterC, 0)
	w.run(10 * time.Second)
	w.expect(masterC, w.span.Last)
	w.expect(masterA, w.span.First)
	if one.leftOut() != 0 || !old.closed.Load() {
		t.Errorf("%d brokers are left out; the old clients are disconnected: %t", one.leftOut(), old.closed.Load())
	}
}

func TestARegisteredBrokerKeepsItsPort(t *testing.T) {
	w, one, _ := newPortWorld(t, masterA, masterB)
	w.registered = []brokerID{masterA, masterC}
	one.request(w.registered, w.now)
	w.run(time.Minute)
	w.registered = []brokerID{masterA, masterB, masterC} // it was only restarting
	w.run(3 * time.Minute)
	w.expect(masterC, 0)
	one.request(w.registered, w.now)
	w.run(time.Second)
	w.expect(masterB, w.span.Last)
}

func TestAReplicaWithoutTheStoreStillGivesUpARetiredPort(t *testing.T) {
	w, one, other := newPortWorld(t, masterA, masterB)
	w.registered = []brokerID{masterA, masterC}
	one.request(w.registered, w.now)
	w.run(5 * time.Second)
	other.cutOff = true
	w.run(reuseAfter)
	w.expect(masterC, w.span.Last)
	other.cutOff = false
	w.run(time.Second)
	w.expect(masterC, w.span.Last)
}

func TestWithoutTheStoreOnlyANewBrokerIsLeftOut(t *testing.T) {
	w, one, _ := newPortWorld(t, masterA, masterA)
	one.cutOff = true
	w.registered = []brokerID{masterA, masterB}
	one.request(w.registered, w.now)
	w.run(time.Second)
	found, err := one.ensure(t.Context(), w.registered)
	if len(found) != 1 || found[masterA] != w.span.First || one.leftOut() != 1 ||
		err == nil || !strings.Contains(err.Error(), "the store is down") {
		t.Fatalf("found %v, %v; %d are left out", found, err, one.leftOut())
	}
	one.cutOff = false
	w.run(time.Second)
	w.expect(masterB, w.span.Last)
}

func TestAReplicaThatCannotBindAnAssignedPortIsNotReady(t *testing.T) {
	w, one, other := newPortWorld(t, masterA, masterA)
	squatter, err := other.listen(w.span.Last)
	if err != nil {
		t.Fatal(err)
	}
	one.request([]brokerID{masterB}, w.now)
	w.run(time.Second)
	if one.ready() != nil || other.ready() == nil {
		t.Errorf("readiness is %v and %v", one.ready(), other.ready())
	}
	_ = squatter.Close()
	w.run(time.Second)
	w.expect(masterB, w.span.Last)
	if err := other.ready(); err != nil {
		t.Error(err)
	}
}

func TestLostAssignmentsAreStoredAgain(t *testing.T) {
	w, _, _ := newPortWorld(t, masterA, masterB)
	w.stored = nil
	w.run(time.Second)
	w.addReplica("127.0.71.3")
	w.run(time.Second)
	w.expect(masterA, w.span.First)
	w.expect(masterB, w.span.Last)
}
