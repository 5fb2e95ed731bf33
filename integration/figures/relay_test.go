//go:build integration

package figures_test

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bench"
	"github.com/tminus-mq/tminus/internal/client"
)

// path is one way to a broker, and its figures.
type path struct {
	name     string
	endpoint rig.Endpoint
	dial     client.Dialer
	usage    func(testing.TB) rig.Usage // of what relays

	sends, cpu, pulls samples
}

func race(b *testing.B, c *rig.Cluster, paths ...*path) {
	topic := c.Endpoint().NewTopic(b, "relayed")
	for round := range 2 + rounds { // a JVM's send path needs two to warm up
		for _, p := range paths {
			cfg, before := settings(p.endpoint, topic, bench.Send), time.Duration(0)
			if cfg.Endpoint.Dial, cfg.Duration = p.dial, 3*time.Second; p.usage != nil {
				before = p.usage(b).CPU
			}
			sent, cpu := measure(b, cfg), p.cpu
			if p.usage != nil {
				cpu = append(cpu, float64((p.usage(b).CPU-before).Microseconds())/float64(sent.Messages))
			}
			pulls := p.pulls
			if c.Version != rig.V550 { // through Apache's proxy, pulls at this rate went unanswered
				cfg.Run, cfg.Duration = []string{bench.Pull}, 2*time.Second
				pulls = append(pulls, measure(b, cfg).PerSecond)
			}
			if fmt.Printf("round %d, %s: %.0f sends/s\n", round, p.name, sent.PerSecond); round >= 2 {
				p.sends, p.cpu, p.pulls = append(p.sends, sent.PerSecond), cpu, pulls
			}
		}
	}
}

func BenchmarkPublishedRelay(b *testing.B) {
	var all []*path
	through := func(name string, s *rig.Tminus) *path { return &path{name: name, endpoint: s.Endpoint, usage: s.Usage} }
	b.Run("4.9.7", func(b *testing.B) {
		c := startStock(b, rig.V497)
		haproxy, front := rig.StartHAProxy(b, c.Brokers[0].Addr)
		all = []*path{
			{name: "4.9.7, direct", endpoint: c.Endpoint()},
			{name: "4.9.7, through HAProxy", endpoint: c.Endpoint(), usage: haproxy.Usage,
				dial: func(ctx context.Context, addr string) (net.Conn, error) {
					if addr == c.Brokers[0].Addr {
						addr = front
					}
					return client.DialTCP(ctx, addr)
				}},
			through("4.9.7, through tminus", c.Proxy(b)),
		}
		race(b, c, all...)
	})
	b.Run("5.5.0", func(b *testing.B) {
		c := startStock(b, rig.V550)
		proxy, front := c.StartApacheProxy(b)
		all = append(all, &path{name: "5.5.0, direct", endpoint: c.Endpoint()},
			&path{name: "5.5.0, through Apache's proxy", endpoint: front, usage: proxy.Usage},
			through("5.5.0, through tminus", c.Proxy(b)))
		race(b, c, all[3:]...)
	})
	if b.Failed() {
		return
	}
	on497 := newTable("Path", "Plain sends", "The relay's CPU for each", "Messages pulled")
	for _, p := range all[:3] {
		on497.row(p.name, p.sends.in("/s"), p.cpu.in(" µs"), p.pulls.in("/s"))
	}
	on550 := newTable("Path", "Plain sends", "The relay's CPU for each")
	for _, p := range all[3:] {
		on550.row(p.name, p.sends.in("/s"), p.cpu.in(" µs"))
	}
	publish(b, "relay", on497.String()+"\n"+on550.String())
}
