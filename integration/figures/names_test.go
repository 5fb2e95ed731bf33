//go:build integration

package figures_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

var stores = []string{"Pebble", "Redis"}

// BenchmarkPublishedNames holds a million named timers, and remembers a million deliveries.
func BenchmarkPublishedNames(b *testing.B) {
	c, _ := startWarm(b)
	figures := newTable("Held, and remembered", "Timers set", "Most memory: tminus", "Redis",
		"A timer, by its name", "A delivery, in the history")
	for _, store := range stores {
		b.Run(store, func(b *testing.B) {
			flags := []string{"--history-bytes", "1GiB"}
			var redis *rig.Redis
			if store == "Redis" {
				redis = startRedis(b)
				flags = append(flags, "--redis", redis.URL())
			}
			s := c.Proxy(b, flags...)
			timers := load{topic: c.Endpoint().NewTopic(b, "timers"), size: 100, connections: 1, inFlight: 512}
			fired := timers
			timers.delay, timers.named = inAMonth, true
			fired.topic = c.Endpoint().NewTopic(b, "fired")
			fired.delay = func(int) codec.Pair { return codec.Int(compat.PropertyDelayMillis, 500) }

			done := 0
			for _, count := range []int{million / 4, million} {
				start := time.Now()
				timers.send(b, s.Endpoint, done, count)
				rate := float64(count-done) / time.Since(start).Seconds()
				fired.send(b, s.Endpoint, million+done, million+count)
				awaitEmpty(b, s, adminapi.Filter{Topic: fired.topic.Name})
				done = count

				inRedis := ""
				if redis != nil {
					inRedis = megabytes(int64(redis.Memory(b)))
				}
				figures.row(store+", "+number(float64(count)), number(rate)+"/s", megabytes(s.Usage(b).Peak), inRedis,
					timeRead(b, s, `"timer"`, func() string { return "/messages/" + timerName(rand.N(count)) }),
					timeRead(b, s, `"delivered"`, func() string {
						return "/history?id=" + orderKey(million+rand.N(count))
					}))
				fmt.Print(figures)
			}
		})
	}
	if !b.Failed() {
		publish(b, "names", figures.String())
	}
}

// timeRead makes 21 requests, whose answers must all have a text in them.
func timeRead(b *testing.B, s *rig.Tminus, want string, path func() string) string {
	var took samples
	for range 21 {
		path, start := path(), time.Now()
		if text := get(b, s, "/api/v1"+path); !strings.Contains(text, want) {
			b.Fatalf("%s lacks %s: %.300s", path, want, text)
		}
		took = append(took, float64(time.Since(start).Microseconds())/1000)
	}
	return took.in(" ms")
}
