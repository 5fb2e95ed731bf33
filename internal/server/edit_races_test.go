package server_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
)

// overtakenStore lets a test change a message between an edit's reading and its write.
type overtakenStore struct {
	hold.Store
	beforeEdit atomic.Pointer[func()]
}

func (s *overtakenStore) overtake() {
	if f := s.beforeEdit.Swap(nil); f != nil {
		(*f)()
	}
}

func (s *overtakenStore) EditIf(ctx context.Context, seen delay.Entry, change delay.Change) (delay.Entry, error) {
	s.overtake()
	return s.Store.EditIf(ctx, seen, change)
}

func (s *overtakenStore) CancelAll(ctx context.Context, seen []delay.Entry, by string) ([]delay.Entry, error) {
	s.overtake()
	return s.Store.CancelAll(ctx, seen, by)
}

// overtakeWith has f run before the next conditional edit.
func (s *overtakenStore) overtakeWith(f func()) { s.beforeEdit.Store(&f) }

func startOvertaken(t *testing.T) (*fixture, *overtakenStore) {
	f := prepare(t)
	store := &overtakenStore{}
	f.cfg.WrapShard = func(s hold.Store) hold.Store {
		store.Store = s
		return store
	}
	return f.start(), store
}

// rescheduleAside may be called from any goroutine.
func (f *fixture) rescheduleAside(id string, e adminapi.Edit) {
	if _, err := f.client().Edit(f.t.Context(), adminapi.Reschedule, id, e); err != nil {
		f.t.Error(err)
	}
}

func TestAPurgeFollowsAReschedule(t *testing.T) {
	f, store := startOvertaken(t)
	for _, c := range []struct {
		delay     string
		cancelled int64
		left      []string
	}{{"90m", 1, nil}, {"10h", 0, []string{"a"}}} {
		f.dialBroker().holdOrder("a", "a", time.Hour)
		store.overtakeWith(func() { f.rescheduleAside("a", adminapi.Edit{Delay: c.delay}) })
		got := api[adminapi.Purged](f, 200, "POST /purge", `{"due_before":`+in(2*time.Hour)+`}`)
		equal(t, "the purge, with a move to "+c.delay, got, adminapi.Purged{Cancelled: c.cancelled})
		equal(t, "what is left", f.listed(""), c.left)
	}
}

func TestAPurgeFindsAMessageThatMovedBehindIt(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	for n := range 100 {
		c.holdOrder(fmt.Sprint(n), "", time.Hour)
	}
	c.holdOrder("last", "last", 2*time.Hour)
	first := api[adminapi.Purged](f, 200, "POST /purge", `{"topic":"orders","limit":1}`)
	f.rescheduleAside("last", adminapi.Edit{Delay: "10m"})
	rest := api[adminapi.Purged](f, 200, "POST /purge", `{"topic":"orders","cursor":"`+first.Next+`"}`)
	equal(t, "cancelled", first.Cancelled+rest.Cancelled, 101)
	equal(t, "what is left", f.listed(""), nil)
}

func TestAPurgeCountsOnceAMessageThatWasInFlightAtItsTurn(t *testing.T) {
	for name, c := range map[string]struct {
		answer    codec.Code
		cancelled int64
		tooLate   int64
	}{
		"it is delivered": {codec.Success, 3, 1},
		"it waits again":  {codec.SystemBusy, 4, 0},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t)
			producer := f.dialBroker()
			producer.holdOrder("flying", "", time.Minute)
			for n := range 3 {
				producer.holdOrder(fmt.Sprint(n), "", time.Hour)
			}
			arrived, proceed, advanced := make(chan struct{}), make(chan struct{}), make(chan error)
			signalArrival := sync.OnceFunc(func() { close(arrived) })
			f.broker.on(codec.SendMessageV2, func(req *codec.Command) *codec.Command {
				signalArrival()
				<-proceed
				return req.Reply(c.answer, "")
			})
			go func() {
				_, err := f.Advance(t.Context(), 2*time.Minute)
				advanced <- err
			}()
			<-arrived
			first := api[adminapi.Purged](f, 200, "POST /purge", `{"topic":"orders","limit":2}`)
			api[adminapi.Switched](f, 200, "POST /topics/orders/pause", "") // so that it is not tried again
			close(proceed)
			must(t, <-advanced)
			rest := api[adminapi.Purged](f, 200, "POST /purge", `{"topic":"orders","cursor":"`+first.Next+`"}`)
			equal(t, "too late, if it had stopped after one step", first.TooLate, 1)
			equal(t, "cancelled", first.Cancelled+rest.Cancelled, c.cancelled)
			equal(t, "too late", first.TooLate+rest.TooLate, c.tooLate)
			equal(t, "what is left", f.listed(""), nil)
		})
	}
}

func TestConcurrentPostponementsAddUp(t *testing.T) {
	f := start(t)
	f.dialBroker().holdOrder("a", "a", time.Hour)
	f.advance(time.Minute) // so that the schedule's times differ from the API's
	was := api[adminapi.Detail](f, 200, "GET /messages/a", "").Due
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() { f.rescheduleAside("a", adminapi.Edit{By: "1h"}) })
	}
	all.Wait()
	is := api[adminapi.Detail](f, 200, "GET /messages/a", "").Due
	equal(t, "moved by", is.Time().Sub(was.Time()), 20*time.Hour)
}

func TestAnOvertakenEditIsJudgedAgain(t *testing.T) {
	f, store := startOvertaken(t)
	f.park("a")
	api[adminapi.Switched](f, 200, "POST /topics/orders/pause", "")
	wait := func() time.Duration {
		return time.Until(api[adminapi.Detail](f, 200, "GET /messages/a", "").Due.Time()).Round(time.Hour)
	}

	store.overtakeWith(func() { f.rescheduleAside("a", adminapi.Edit{Delay: "5h"}) })
	retry := api[adminapi.Results](f, 409, "POST /messages/a/retry", "")
	equal(t, "a retry", retry.Outcome, adminapi.Conflict)
	contains(t, retry.Error, "no longer parked")
	equal(t, "the wait after the retry", wait(), 5*time.Hour)

	store.overtakeWith(func() { f.rescheduleAside("a", adminapi.Edit{Delay: "300d"}) })
	contains(t, api[adminapi.Results](f, 409, "POST /messages/a/reschedule", `{"by":"300d"}`).Error, "--max-delay")
	equal(t, "the wait after two postponements", wait(), 300*24*time.Hour)

	store.overtakeWith(func() { f.rescheduleAside("a", adminapi.Edit{Delay: "30s"}) })
	released := api[adminapi.Results](f, 200, "POST /messages/a/release", "")
	equal(t, "the level of the release", released.Results[0].Message.Level, 2)

	var always func()
	always = func() {
		f.rescheduleAside("a", adminapi.Edit{By: "1h"})
		store.overtakeWith(always)
	}
	store.overtakeWith(always)
	contains(t, api[adminapi.Results](f, 409, "POST /messages/a/release", "").Error, "nothing was done", "100 times")
	equal(t, "the wait after losing every time", wait(), 100*time.Hour)
}

func TestAReleaseSaysWhatWillHappen(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.holdOrder("well", "well", time.Hour)
	c.holdOrder("free", "free", time.Hour)
	c.expect(codec.Success, order("pinned", "KEYS", "pinned", "__SHARDINGKEY", "7", startAt, in(time.Hour)).Command())
	note := func(key string) string {
		return api[adminapi.Results](f, 200, "POST /messages/"+key+"/release", "").Results[0].Note
	}
	equal(t, "the note while the broker is well", note("well"), "")
	f.advance(0)

	f.broker.stop()
	eventually(t, "the broker is known to be down", func() bool {
		peers := api[adminapi.Overview](f, 200, "GET /overview", "").Upstream
		return peers[len(peers)-1].Trouble != ""
	})
	contains(t, note("free"), "broker a is not available", "waits until that broker is back, or the topic has another")
	contains(t, note("pinned"), "broker a is not available", "sharding key")
}

func TestAPauseWarnsOfAnUnknownTopic(t *testing.T) {
	f := start(t)
	equal(t, "a known topic", api[adminapi.Switched](f, 200, "POST /topics/orders/pause", "").Note, "")
	contains(t, api[adminapi.Switched](f, 200, "POST /topics/ordres/pause", "").Note, "unknown", "holds nothing")
	equal(t, "paused", api[adminapi.Overview](f, 200, "GET /overview", "").PausedTopics, []string{"orders", "ordres"})
	f.names.stop()
	contains(t, api[adminapi.Switched](f, 200, "POST /topics/coupons/pause", "").Note, "no name server has said")
}
