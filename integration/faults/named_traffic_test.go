//go:build integration

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/timers"
)

const (
	namedTopic   = "timers"
	namedClients = 24
	halfGroup    = "GID_timers"
)

// keepsReplaced is a broken store of timers, which leaves a message that is replaced or cancelled.
type keepsReplaced struct{ timers.Store }

func (s keepsReplaced) Write(ctx context.Context, w *timers.Write) (bool, error) {
	w.Remove = nil
	return s.Store.Write(ctx, w)
}

// namedTraffic runs beside the other traffic, in a topic of its own.
type namedTraffic struct {
	lines   []*line
	broker  *line
	apis    []adminapi.Client
	retries atomic.Int64
	stop    func()

	mu      sync.Mutex
	stories []*story
	outcome outcome
}

func (w *world) startNamedTraffic() *namedTraffic {
	w.upstream.names.CreateTopic(w, namedTopic, queues)
	tr := &namedTraffic{broker: &line{addr: w.upstream.addr}}
	for _, r := range w.replicas {
		tr.lines = append(tr.lines, &line{addr: r.brokerAddr})
		tr.apis = append(tr.apis, r.api())
	}
	ctx, cancel := context.WithCancel(context.Background())
	var clients sync.WaitGroup
	for client := range namedClients {
		random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
		clients.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				tr.play(fmt.Sprintf("{%d}:%d", client, n), random)
			}
		})
	}
	tr.stop = sync.OnceFunc(func() {
		cancel()
		clients.Wait()
		for _, l := range append(tr.lines, tr.broker) {
			l.close()
		}
	})
	return tr
}

// play takes a few steps on a new name. Many come about when the timer before is due.
func (tr *namedTraffic) play(name string, random *rand.Rand) {
	s := &story{name: name}
	for i := range 1 + random.IntN(4) {
		st := &step{key: fmt.Sprint(name, "/", i), cancel: i > 0 && random.IntN(2) == 0, half: random.IntN(3) == 0}
		st.rollback = st.half && random.IntN(3) == 0
		st.distant = random.IntN(3) == 0
		wait := 50 + random.Int64N(400)
		st.due = int64(rig.Now()) + wait
		if st.distant {
			st.due += time.Hour.Milliseconds()
		}
		s.steps = append(s.steps, st)
		tr.take(name, st, random)
		if i > 0 && random.IntN(3) == 0 { // an attempt that was held up on its way, and must change nothing
			if earlier := s.steps[i-1]; !earlier.half && int64(rig.Now())-earlier.answered < 10_000 {
				_, _ = tr.lines[random.IntN(len(tr.lines))].call(earlier.send(name, random))
			}
		}

		asking, cancel := context.WithTimeout(context.Background(), time.Second)
		page, _ := tr.apis[random.IntN(len(tr.apis))].List(asking, adminapi.Filter{Key: name}, "", 10)
		cancel()
		s.mostWaiting = max(s.mostWaiting, len(page.Messages))
		time.Sleep(time.Duration(random.Int64N(wait+wait/2)) * time.Millisecond)
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.stories = append(tr.stories, s)
}

// send picks a queue, as a client does for each attempt.
func (st *step) send(name string, random *rand.Rand) *codec.Command {
	s := rig.NewSend(namedTopic, random.IntN(queues), st.key, rig.Pair(policy.PropertyTimer, name),
		codec.Int(compat.PropertyDeliverAt, st.due), rig.Pair(policy.PropertyCancel, fmt.Sprint(st.cancel)))
	if st.half {
		s.SysFlag = codec.SysPrepared
		s.Properties.Set(codec.PropertyTransaction, "true")
		s.Properties.Set(codec.PropertyProducerGroup, halfGroup)
	}
	return s.Command()
}

func (tr *namedTraffic) take(name string, st *step, random *rand.Rand) {
	via := func() *line { return tr.lines[random.IntN(len(tr.lines))] }
	reply, err := tr.untilAnswered(via, func() *codec.Command { return st.send(name, random) })
	st.answered = int64(rig.Now())
	switch {
	case err != nil:
		st.wrong = err.Error()
	case st.cancel && reply.Code == codec.MessageIllegal && strings.Contains(reply.Remark, "too late"):
		st.tooLate = true
	case reply.Code != codec.Success:
		st.wrong = fmt.Sprintf("code %d: %s", reply.Code, reply.Remark)
	case st.half:
		// Any replica may get the decision. It then goes to the broker again, as after a check-back.
		_, _ = via().call(rig.EndTransaction(halfGroup, reply, !st.rollback))
		if _, err := tr.untilAnswered(func() *line { return tr.broker },
			func() *codec.Command { return rig.EndTransaction(halfGroup, reply, !st.rollback) }); err != nil {
			st.wrong = err.Error()
		}
	}
}

func (tr *namedTraffic) untilAnswered(via func() *line, request func() *codec.Command) (*codec.Command, error) {
	for began := time.Now(); time.Since(began) < rig.Patience; time.Sleep(50 * time.Millisecond) {
		if reply, err := via().call(request()); err == nil && reply.Code != codec.ServiceNotAvailable {
			return reply, nil
		}
		tr.retries.Add(1)
	}
	return nil, fmt.Errorf("no answer in %s", rig.Patience)
}

func (tr *namedTraffic) check(v verdict) {
	for _, s := range tr.stories {
		s.check(tr.outcome, v)
	}
}

// drainNames waits for the last commits and deliveries. Then it purges the distant timers.
func (w *world) drainNames() {
	tr := w.names
	tr.stop()
	for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		tr.outcome = outcome{held: map[string]bool{}}
		for _, m := range w.replicas[0].list(w, adminapi.Filter{Topic: namedTopic}) {
			tr.outcome.held[m.UniqueKey] = true
		}
		w.readNamed()
		v := verdict{}
		tr.check(v)
		if len(v) == 0 || w.breaks != "" || time.Since(began) > 30*time.Second {
			break
		}
	}
	rig.Eventually(w, func() error {
		_, err := w.replicas[0].api().Purge(w.Context(), adminapi.Purge{Filter: adminapi.Filter{Topic: namedTopic}})
		if left := w.replicas[0].list(w, adminapi.Filter{Topic: namedTopic}); err == nil && len(left) > 0 {
			err = fmt.Errorf("%d timers are left", len(left))
		}
		return err
	})
}

func (w *world) readNamed() {
	delivered := map[string]int64{}
	for _, stored := range w.upstream.names.Read(w, namedTopic) {
		key := stored.Properties.Get(codec.PropertyUniqueKey)
		if at, seen := delivered[key]; !seen || stored.StoreTime < at {
			delivered[key] = stored.StoreTime
		}
	}
	w.names.outcome.delivered = delivered
}

// judgeNames also makes sure that there was something of each kind to judge.
func (w *world) judgeNames(v verdict) {
	w.readNamed()
	w.names.check(v)
	counts := map[string]int64{"retries": w.names.retries.Load()}
	for _, s := range w.names.stories {
		for _, st := range s.steps {
			for kind, is := range map[string]bool{
				"sets": !st.cancel, "cancels": st.cancel && !st.tooLate, "cancels too late": st.tooLate,
				"commits": st.half && !st.rollback, "rollbacks": st.rollback,
			} {
				if is {
					counts[kind]++
				}
			}
		}
	}
	w.Logf("%d names: %v", len(w.names.stories), counts)
	if w.breaks == "" && (len(counts) < 6 || counts["retries"] == 0) {
		w.Errorf("some kind of step was never taken: %v", counts)
	}
}
