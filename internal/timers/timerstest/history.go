package timerstest

import (
	"crypto/rand"
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/timers"
)

func historyOf(key string) history.Query { return history.Query{Key: key} }

func historyIsBoundedByTime(f *fixture) {
	m := f.set("", "secret body", 0).Message
	m.Keys = []string{"order-17", "U"}
	m.Origin = history.Origin{By: history.Actor{Account: "shop"}.Encode()}.Encode()
	f.ok(f.store.Add(f.Context(), []delay.Message{m}))
	f.pass(time.Hour)
	f.deliver()
	want := fmt.Sprint([]history.Event{{
		Kind: history.Delivered, At: f.now(), Delivery: delay.Delivery{Broker: lane.Broker, QueueOffset: 7},
		Message: delay.Entry{
			ID: m.ID, Lane: delay.Lane{Topic: lane.Topic}, Due: m.Due, Accepted: m.Accepted, Keys: m.Keys,
			Origin: m.Origin,
		},
	}})
	f.pass(keptFor - time.Millisecond)
	f.ok(f.store.History().Trim(f.Context()))
	for _, q := range []history.Query{{ID: m.ID}, {Key: "order-17"}, {Key: "U", Topic: lane.Topic}} {
		equal(f, fmt.Sprintf("the events of %+v", q), fmt.Sprint(f.events(q)), want)
	}
	equal(f, "in another topic", len(f.events(history.Query{Key: "U", Topic: "coupons"})), 0)

	f.pass(time.Millisecond)
	f.expectStory("order-17", "")
	f.pass(keptFor)
	f.ok(f.store.History().Trim(f.Context()))
	f.pass(-2 * keptFor) // it is deleted, and not just hidden
	f.expectStory("order-17", "")
}

func historyIsBoundedByBytes(f *fixture) {
	const count, originBytes = 120, 52 * 26 // which does not compress
	for i := range count {
		step := f.set(fmt.Sprint("name ", i), "", 0)
		for len(step.Message.Origin) < originBytes {
			step.Message.Origin += rand.Text()
		}
		f.expect(timers.Set, step)
		f.deliver()
	}
	kept := 0
	for i := range count {
		if len(f.events(historyOf(fmt.Sprint("name ", i)))) > 0 {
			kept++
		} else {
			equal(f, "kept, though older than one that is gone", kept, 0)
		}
	}
	if most := historyBytes / originBytes; kept > most || kept < most/2 {
		f.Errorf("%d events are kept, and there is room for about %d", kept, most)
	}
}
