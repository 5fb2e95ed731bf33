package policy_test

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
)

func TestAHandoverIsNeverEarlyAndWithinItsLateness(t *testing.T) {
	levels := compat.Settings{Levels: delay.Levels{time.Hour, time.Minute, 3 * time.Hour}, Retention: 2 * time.Hour}
	timer := levels
	timer.TimerLimit = 30 * time.Minute
	for _, c := range []struct {
		broker compat.Settings
		wait   time.Duration
		want   codec.Pair // zero if it is left
	}{
		{levels, time.Minute, codec.Int("DELAY", 2)},
		{levels, time.Minute + time.Millisecond, codec.Pair{}},
		{levels, 59 * time.Minute, codec.Int("DELAY", 1)},
		{levels, 59*time.Minute - time.Millisecond, codec.Pair{}},
		{levels, 3 * time.Hour, codec.Pair{}}, // the log would not last
		{timer, 30 * time.Minute, codec.Int("TIMER_DELAY_MS", 1_800_000)},
		{timer, time.Hour, codec.Int("DELAY", 1)},
		{compat.Settings{}, time.Minute, codec.Pair{}},
	} {
		send := codec.Send{Properties: codec.Pairs{
			codec.Int("DELAY", 0), codec.Int("TIMER_OUT_MS", 1), codec.Int("TIMER_DELAY_SEC", 1),
		}}
		_, err := policy.MarkHandedOver(&send, c.wait, time.Minute, c.broker)
		left := c.want == codec.Pair{}
		if left != (err != nil) || !left && (len(send.Properties) != 1 || send.Properties[0] != c.want) {
			t.Errorf("%s on %+v: got %v and %v, want %v", c.wait, c.broker, send.Properties, err, c.want)
		}
	}
}
