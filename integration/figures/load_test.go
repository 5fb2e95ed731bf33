//go:build integration

package figures_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bench"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/remoting"
)

// rounds are counted. One more goes before them, to warm up.
const rounds = 3

func startStock(b *testing.B, v rig.Version, settings ...string) *rig.Cluster {
	return rig.StartCluster(b, v, 1, rig.BrokerConfig{Name: "broker-a", Stock: true, Settings: settings})
}

// startRedis syncs every write. Its append-only file is not rewritten, which would need a core of its own.
func startRedis(b *testing.B) *rig.Redis {
	return rig.StartRedis(b, "appendfsync always", "auto-aof-rewrite-percentage 0")
}

// settings are tminus bench's, for an endpoint that is warm, and a topic that it has.
func settings(e rig.Endpoint, topic rig.Topic, run ...string) bench.Config {
	cfg := bench.DefaultConfig()
	cfg.Endpoint, cfg.Topic, cfg.Run = client.Endpoint{NameServers: []string{string(e)}}, topic.Name, run
	cfg.WarmUp, cfg.Duration, cfg.Delay = 0, 5*time.Second, 1100*time.Millisecond
	return cfg
}

// measure makes one measurement, in which nothing may be lost.
func measure(b *testing.B, cfg bench.Config) (result bench.Result) {
	b.Helper()
	must(b, bench.Run(b.Context(), cfg, func(r bench.Result) error {
		if result = r; r.Delivery != nil && r.Missing+r.Repeated > 0 {
			return fmt.Errorf("%d are missing, and %d repeated", r.Missing, r.Repeated)
		}
		return nil
	}))
	return result
}

// load is sends that tminus bench does not make.
type load struct {
	topic       rig.Topic
	size        int
	connections int // each has inFlight sends at a time
	inFlight    int
	rate        int // a second, or 0 for as many as are taken
	// delay returns what message n asks for, or nothing.
	delay func(n int) codec.Pair
	named bool // each sets a timer of its own
}

// inAMonth spreads due times over the 30 days after tomorrow.
func inAMonth(int) codec.Pair {
	return codec.Int(compat.PropertyStartDeliverTime, time.Now().Add(24*time.Hour+rand.N(30*24*time.Hour)).UnixMilli())
}

func orderKey(n int) string { return fmt.Sprint("order-", n) }

func timerName(n int) string { return fmt.Sprint("time-out-", n) }

// send makes the sends numbered from first to before end. Each has a key, and a body that does not compress.
func (l load) send(b *testing.B, e rig.Endpoint, first, end int) {
	b.Helper()
	addr, start := e.BrokerAddr(b, "broker-a", codec.MasterID), time.Now()
	senders, ctx := errgroup.WithContext(b.Context())
	var taken atomic.Int64
	for range l.connections {
		conn, err := client.DialTCP(ctx, addr)
		must(b, err)
		client := remoting.NewClient(conn, nil)
		defer client.Close()
		for range l.inFlight {
			senders.Go(func() (err error) {
				body, noise := make([]byte,
					l.size), rand.NewChaCha8([32]byte([]byte(fmt.Sprintf("%032d", rand.Uint64()))))
				for n := first + int(taken.Add(1)) - 1; n < end && err == nil; n = first + int(taken.Add(1)) - 1 {
					if l.rate > 0 {
						time.Sleep(time.Until(start.Add(time.Duration(n-first) * time.Second / time.Duration(l.rate))))
					}
					_, _ = noise.Read(body) // it never fails
					err = l.sendOne(ctx, client, n, body)
				}
				return err
			})
		}
	}
	must(b, senders.Wait())
}

func (l load) sendOne(ctx context.Context, client *remoting.Client, n int, body []byte) error {
	send := rig.NewSend(l.topic.Name, n%l.topic.Queues, orderKey(n))
	send.Properties.Set(codec.PropertyUniqueKey, fmt.Sprintf("7F000001%024X", n))
	if send.Body = body; l.delay != nil {
		send.Properties = append(send.Properties, l.delay(n))
	}
	if l.named {
		send.Properties.Set("TMINUS_TIMER", timerName(n))
	}
	for {
		reply, err := client.Call(ctx, send.Command())
		if err != nil || reply.Code.IsStored() {
			return err
		} else if !compat.IsBusy(reply) {
			return fmt.Errorf("send %d got code %d: %s", n, reply.Code, reply.Remark)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
