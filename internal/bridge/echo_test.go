package bridge

import (
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

// rounds lets each bridge catch up in turn, often enough for a loop to show.
func rounds(t *testing.T, bridges ...Config) {
	t.Helper()
	for range 3 {
		for _, cfg := range bridges {
			catchUp(t, cfg)
		}
	}
}

func TestOppositeBridgesDoNotLoop(t *testing.T) {
	t.Parallel()
	a, b, forth := pairOfClusters(t, 1)
	back := between(b, a)
	b.create(orders, 1)
	a.fill(5, 0)
	a.send(newOrder(orders, 0))
	b.fill(3, 0)
	rounds(t, forth, back)
	same(t, "both sides", slices.Sorted(slices.Values(a.bodies(orders, 0))),
		slices.Sorted(slices.Values(b.bodies(orders, 0))))
	expectFinding(t, forth, Finding{Intact: 6, Echoes: 3})
	expectFinding(t, back, Finding{Intact: 3, Echoes: 6})

	// A retry of a copy, and a copy that an application sends on, still have TMINUS_VIA. They are new all the same.
	copied := b.records(orders, 0)[3]
	forwarded, retry := resend(copied), resend(copied)
	forwarded.BornTime += 1000
	retry.Topic, retry.ReconsumeTimes = "%RETRY%"+billing, 1
	retry.Properties.Set(propertyRetryTopic, orders)
	if b.send(forwarded, retry); copied.Properties.Get(propertyVia) == "" ||
		copied.Properties.Get(codec.PropertyUniqueKey) == "" {
		t.Fatalf("%+v is no copy", copied)
	}
	rounds(t, back, forth)
	for _, c := range []*cluster{a, b} {
		if n, retries := len(c.records(orders, 0)), len(c.records(retry.Topic, 0)); n != 10 || retries != 1 {
			t.Errorf("a side has %d messages and %d retries, want 10 and 1", n, retries)
		}
	}
}

func TestAChainPassesCopiesOnAndACircleEnds(t *testing.T) {
	t.Parallel()
	a, b, first := pairOfClusters(t, 1)
	c := startCluster(t)
	second := between(b, c)
	a.fill(4, 0)
	rounds(t, first, second)
	same(t, "the end of the chain", c.bodies(orders, 0), a.bodies(orders, 0))

	third := between(c, a)
	rounds(t, third, first, second)
	if n := len(a.records(orders, 0)) + len(b.records(orders, 0)) + len(c.records(orders, 0)); n != 12 && n != 16 {
		t.Errorf("the three hold %d messages, want each of 4 on each, and at most once more where it began", n)
	}
}
