//go:build integration

package integration_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const (
	// orderTimeout is a delay that no level gives: rig.LevelTable has 4s and then 9s.
	orderTimeout = 7300 * time.Millisecond
	// onTime is how late a message may be in exact mode, on a quiet machine.
	onTime = 250 * time.Millisecond
)

// expectPunctual runs round, which returns how late each of its messages was,
// until all of one round are within bound. A machine can stall during any one
// round, but a server that is late is late in all of them. Being early is never
// excused: round fails the test for that itself.
func expectPunctual(t *testing.T, bound time.Duration, round func() []time.Duration) {
	t.Helper()
	const rounds = 4
	for range rounds {
		lateness := round()
		t.Logf("late by %v", lateness)
		if slices.Max(lateness) <= bound {
			return
		}
	}
	t.Errorf("each of %d rounds had a message more than %s late", rounds, bound)
}

// timedMessagesArriveOnTime checks that messages with an absolute delivery
// time arrive intact, never early and at most bound late.
func timedMessagesArriveOnTime(t *testing.T, a *app, bound time.Duration) {
	t.Helper()
	expectPunctual(t, bound, func() []time.Duration {
		var messages []sent
		for i := range 8 {
			m := newMessage(a.topic)
			if i%2 == 1 {
				m = newLargeMessage(a.topic)
			}
			// Spread over a second, so that rounding to one cannot pass.
			m.DeliverAt = rig.Now().Add(orderTimeout + time.Duration(i)*130*time.Millisecond)
			messages = append(messages, a.send(t, rig.Sync, m))
		}
		return a.expectAll(t, messages)
	})
}

// backlogArrivesIntact makes many messages fall due at one instant, so that
// each queue has runs of plain and of compressed bodies to release in batches.
func backlogArrivesIntact(t *testing.T, a *app) {
	t.Helper()
	const run = 6
	due := rig.Now().Add(orderTimeout)
	var messages []sent
	for _, build := range []func(rig.Topic) rig.Message{newMessage, newLargeMessage, newMessage} {
		for range run * a.topic.Queues {
			m := build(a.topic)
			m.DeliverAt = due
			messages = append(messages, a.send(t, rig.Sync, m))
		}
	}
	a.expectAll(t, messages)

	a.flush(t)
	for _, s := range messages {
		if n := len(a.consumer.Of(s.Key)); n != 1 {
			t.Errorf("%s arrived %d times", s.Key, n)
		}
	}
}
