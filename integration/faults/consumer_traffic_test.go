//go:build integration

package faults

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const (
	orderedGroup      = "GID_ordered"
	consumersPerGroup = 3
	producers         = 4
	keysPerProducer   = 4
	postEvery         = 100 * time.Millisecond
	retries           = 2
	retryPause        = 100 * time.Millisecond
)

var consumerFlags = []string{"--ordered-groups", orderedGroup, "--http-invisible", invisible.String()}

// consumerGroup is some consumers, and their history.
type consumerGroup struct {
	consumption
	overHTTP bool
	receive  func(*door, string) ([]parcel, error)
	ack      func(*door, string, parcel) error
	acks     []atomic.Int64 // confirmed, by replica
	leftAt   atomic.Int64   // when it last abandoned or extended a message
}

// consumerTraffic runs beside the other traffic. Three groups read one topic of their own, through every replica.
type consumerTraffic struct {
	doors  []*door
	groups []*consumerGroup
	seed   uint64

	ctx                 context.Context //nolint:containedctx // ends the consumers
	consumers           sync.WaitGroup
	stopProducers, stop func()

	mu       sync.Mutex // for these, and for the groups' histories
	postings []*posting
	batches  int
	wrong    []string
}

func (w *world) startConsumerTraffic() *consumerTraffic {
	tr := &consumerTraffic{seed: w.random.Uint64(), groups: []*consumerGroup{
		{consumption: consumption{group: "GID_simple"}, receive: (*door).receive, ack: (*door).ack},
		{consumption: consumption{group: orderedGroup, ordered: true}, receive: (*door).receive, ack: (*door).ack},
		{
			consumption: consumption{group: "GID_http"}, overHTTP: true,
			receive: (*door).receiveOverHTTP, ack: (*door).ackOverHTTP,
		},
	}}
	for _, r := range w.replicas {
		tr.doors = append(tr.doors, &door{addr: string(r.Endpoint)})
	}
	w.upstream.names.CreateTopic(w, consumedTopic, queues)
	for _, g := range tr.groups {
		g.receipts = map[string][]*receipt{}
		g.acks = make([]atomic.Int64, len(tr.doors))
		w.createGroup(g.group)
	}

	ctx, stopConsumers := context.WithCancel(context.Background())
	sending, stopSending := context.WithCancel(ctx)
	tr.ctx = ctx
	var senders sync.WaitGroup
	for producer := range producers {
		random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
		senders.Go(func() { tr.produce(sending, producer, random) })
	}
	for _, g := range tr.groups {
		for range consumersPerGroup {
			random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
			tr.consumers.Go(func() { tr.consume(g, random) })
		}
	}
	tr.stopProducers = func() {
		stopSending()
		senders.Wait()
	}
	tr.stop = sync.OnceFunc(func() {
		tr.stopProducers()
		stopConsumers()
		tr.consumers.Wait()
		for _, d := range tr.doors {
			d.close()
		}
	})
	return tr
}

// createGroup has it start at the first message, and give up after few attempts.
func (w *world) createGroup(group string) {
	w.upstream.names.LimitRetries(w, group, retries)
	w.upstream.names.CreateTopic(w, compat.DeadLetterPrefix+group, 1)
	conn := rig.Dial(w, w.upstream.addr)
	defer conn.HangUp()
	for q := range queues {
		req := rig.QueueRequest(codec.UpdateConsumerOffset, group, consumedTopic, q, codec.Int("commitOffset", 0))
		if reply := conn.Call(w, req); reply.Code != codec.Success {
			w.Fatalf("the first offset of %s got code %d: %s", group, reply.Code, reply.Remark)
		}
	}
}

func (tr *consumerTraffic) record(change func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	change()
}

func (tr *consumerTraffic) noteIfWrong(err error) {
	if errors.Is(err, errWrong) {
		tr.record(func() { tr.wrong = append(tr.wrong, fmt.Sprint("at ", rig.Now(), ", ", err)) })
	}
}

// rest reports whether the consumers are to go on.
func (tr *consumerTraffic) rest(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-tr.ctx.Done():
		return false
	}
}

func (tr *consumerTraffic) produce(ctx context.Context, producer int, random *rand.Rand) {
	for n := 0; ctx.Err() == nil; n++ {
		p := &posting{
			key:     fmt.Sprintf("p%d-%d", producer, n),
			fifoKey: fmt.Sprintf("key%d-%d", producer, random.IntN(keysPerProducer)),
		}
		err := tr.doors[random.IntN(len(tr.doors))].send(p)
		tr.noteIfWrong(err)
		p.accepted = err == nil
		tr.record(func() { tr.postings = append(tr.postings, p) })
		tr.rest(postEvery)
	}
}

func (tr *consumerTraffic) consume(g *consumerGroup, random *rand.Rand) {
	for tr.ctx.Err() == nil {
		asked := rig.Now()
		parcels, err := g.receive(tr.doors[random.IntN(len(tr.doors))], g.group)
		if len(parcels) == 0 {
			tr.noteIfWrong(err)
			tr.rest(retryPause)
			continue
		}
		receipts := tr.noteBatch(g, parcels, span{int64(asked), int64(rig.Now())})
		if !g.ordered {
			for i, p := range parcels {
				tr.consumers.Go(func() { tr.handle(g, p, receipts[i]) })
			}
			continue
		}
		tr.consumers.Go(func() {
			for i, p := range parcels {
				if !tr.handle(g, p, receipts[i]) {
					return // the rest must wait for it
				}
			}
		})
	}
}

func (tr *consumerTraffic) noteBatch(g *consumerGroup, parcels []parcel, call span) (receipts []*receipt) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.batches++
	for i, p := range parcels {
		r := &receipt{key: p.Key, batch: tr.batches, place: i, call: call, invisible: invisible.Milliseconds()}
		receipts = append(receipts, r)
		g.receipts[p.Key] = append(g.receipts[p.Key], r)
		if p.Body != string(body(p.Key)) || p.Attempt > retries+1 {
			tr.wrong = append(tr.wrong, fmt.Sprintf("%s received %+v", g.group, p))
		}
	}
	return receipts
}

// handle reports whether it has acknowledged the message. The seed, the message and the attempt decide what it does.
func (tr *consumerTraffic) handle(g *consumerGroup, p parcel, r *receipt) bool {
	sum := uint64(crc32.ChecksumIEEE([]byte(g.group + p.Key)))
	random := rand.New(rand.NewPCG(tr.seed+uint64(p.Attempt), sum))
	change := func(to time.Duration) bool {
		a, _ := tr.insist(random, func(d *door) error { return d.change(g.group, p, to) })
		tr.record(func() {
			r.change = a
			r.changeTo = to.Milliseconds()
		})
		return a.confirmed
	}
	const poisoned, abandon, fail, extend, forward = 0, 0, 1, 2, 3
	choice := random.IntN(40)
	if (sum+tr.seed)%50 == poisoned {
		choice = random.IntN(fail + 1)
	}
	switch {
	case choice == abandon, choice == fail && g.overHTTP:
		g.leftAt.Store(int64(rig.Now()))
		return false
	case g.overHTTP:
	case choice == fail:
		change(time.Duration(random.IntN(500)) * time.Millisecond)
		return false
	case choice == extend: // and work on past the first deadline
		g.leftAt.Store(int64(rig.Now()))
		if !change(2*invisible) || !tr.rest(invisible+invisible/4) {
			return false
		}
	case choice == forward && random.IntN(2) == 0:
		tr.record(func() { r.forwarded = true })
		tr.insist(random, func(d *door) error { return d.forward(g.group, p) })
		return false
	}

	// So that faults find messages that are about to be acknowledged.
	tr.rest(time.Duration(random.IntN(30)) * time.Millisecond)
	a, via := tr.insist(random, func(d *door) error { return g.ack(d, g.group, p) })
	tr.record(func() { r.ack = a })
	if a.confirmed {
		g.acks[via].Add(1)
	}
	return a.confirmed
}

// insist repeats a call through any replica until one says yes or no, and returns which that was.
func (tr *consumerTraffic) insist(random *rand.Rand, call func(*door) error) (a answer, via int) {
	a.began = int64(rig.Now())
	for from := a.began; ; from = int64(rig.Now()) {
		via = random.IntN(len(tr.doors))
		err := call(tr.doors[via])
		tr.noteIfWrong(err)
		if err == nil || errors.Is(err, errStale) || errors.Is(err, errEnded) {
			a.last = span{from, int64(rig.Now())}
			a.confirmed = err == nil || errors.Is(err, errEnded) && from != a.began
			return a, via
		}
		if !tr.rest(retryPause) {
			return a, via
		}
	}
}

// awaitConsumption waits until every group has acknowledged through every replica, and has left
// a message unfinished for the next fault to find.
func (w *world) awaitConsumption() {
	began := int64(rig.Now())
	var before []int64
	for _, g := range w.consumers.groups {
		for i := range g.acks {
			before = append(before, g.acks[i].Load())
		}
	}
	rig.Eventually(w, func() error {
		for n, g := range w.consumers.groups {
			for i := range g.acks {
				if g.acks[i].Load() == before[n*len(g.acks)+i] {
					return fmt.Errorf("%s acknowledges nothing through replica %d", g.group, i)
				}
			}
			if g.leftAt.Load() < began {
				return fmt.Errorf("%s has left no message unfinished", g.group)
			}
		}
		return nil
	})
}

// drainConsumers waits for what is owed, until none of it has ended for long. The checker then names what is left.
func (w *world) drainConsumers() {
	const patience = time.Minute // a replica that dies over a dead letter leaves it hidden for 30 s
	tr := w.consumers
	tr.stopProducers()
	for last, news := -1, time.Now(); last != 0 && time.Since(news) < patience; time.Sleep(500 * time.Millisecond) {
		w.readDeadLetters()
		owed := 0
		for _, g := range tr.groups {
			tr.record(func() { owed += len(g.owed(tr.postings)) })
		}
		if owed != last {
			last, news = owed, time.Now()
		}
	}
	time.Sleep(invisible) // a lease that an acknowledgement has failed to end would run out now
	tr.stop()
	w.readDeadLetters()
}

func (w *world) readDeadLetters() {
	for _, g := range w.consumers.groups {
		dead := map[string]int64{}
		for _, stored := range slices.Backward(w.upstream.names.Read(w, compat.DeadLetterPrefix+g.group)) {
			dead[stored.Key()] = stored.StoreTime
		}
		w.consumers.record(func() { g.dead = dead })
	}
}

func (w *world) judgeConsumers(v verdict) {
	tr := w.consumers
	for _, text := range tr.wrong {
		v.add(refused, "%s", text)
	}
	for _, g := range tr.groups {
		g.check(tr.postings, v)
		var again, changes, across int
		for _, receipts := range g.receipts {
			again += len(receipts) - 1
			for _, r := range receipts {
				if r.change.confirmed {
					changes++
				}
			}
			if w.metAFault(receipts) {
				across++
			}
		}
		w.Logf("%s: %d messages, %d received again, %d changes, %d dead letters, %d unfinished at a fault",
			g.group, len(g.receipts), again, changes, len(g.dead), across)
		if w.breaks == "" && (again == 0 || across == 0) {
			w.Errorf("%s has had no retry, or no message at a fault, so too little was checked", g.group)
		}
	}
}

// metAFault reports whether a fault struck after a message was first received, and before it had ended.
func (w *world) metAFault(receipts []*receipt) bool {
	last := receipts[len(receipts)-1]
	until := max(last.call.to, last.ack.last.to)
	return slices.ContainsFunc(w.hits, func(h hit) bool { return receipts[0].call.to <= h.at && h.at <= until })
}
