package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
)

// storePatience lets the overview and the metrics tell of a store that hangs.
const storePatience = 2 * time.Second

// survey reads the schedule, and finds out meanwhile whether it can be written.
func (cfg Config) survey(ctx context.Context) (sum pending.Summary, unreadable, unwritable error) {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	ready := make(chan error, 1)
	go func() { ready <- cfg.Pending.Schedule.Ready(ctx) }()
	sum, unreadable = cfg.Pending.Summary(ctx)
	return sum, unreadable, <-ready
}

// server does not read the store, so it answers during an outage.
func (cfg Config) server(r exchange) error {
	return r.ok(adminapi.Server{
		Now: cfg.now(), NameServer: cfg.nameServerFor(r.Request),
		MaxDelayMs: cfg.Pending.Policy.MaxDelay.Milliseconds(),
		TestClock:  cfg.Advance != nil, ClockOffsetMs: cfg.Pending.Schedule.Clock.Offset().Milliseconds(),
	})
}

func (cfg Config) overview(r exchange) error {
	sum, unreadable, unwritable := cfg.survey(r.Context())
	stats := cfg.Hold.Stats()
	o := adminapi.Overview{
		Now: cfg.now(), Totals: sum.Totals, OverdueMs: sum.Overdue.Milliseconds(), Levels: levelsOf(sum),
		Connections: cfg.Load().Connections, NotServing: describe(cfg.PortTrouble()),
		Store: adminapi.Store{
			Kind: cfg.StoreKind, Shards: stats.Shards, Leading: stats.Leading, Readable: unreadable == nil,
			Trouble: describe(cmp.Or(unreadable, unwritable)),
		},
		PausedTopics: append([]string{}, cfg.Pending.Schedule.Paused()...), Refusals: cfg.Hold.Refusals(),
	}
	var minute hold.Lateness
	for _, s := range cfg.Hold.Recent() {
		minute.Add(s.Released)
		o.Seconds = append(o.Seconds,
			adminapi.Second{Accepted: s.Accepted, Refused: s.Refused, Lateness: latenessOf(s.Released)})
	}
	o.Lateness = latenessOf(minute)
	for _, p := range cfg.Pending.Peers(sum) {
		peer := adminapi.Peer{Broker: p.Broker, Addr: p.Addr, Trouble: describe(p.Trouble)}
		if t := sum.Brokers[p.Broker]; t != nil {
			peer.Held = t.Held + t.Parked
		}
		o.Upstream = append(o.Upstream, peer)
	}
	return r.ok(o)
}

func describe(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func latenessOf(l hold.Lateness) adminapi.Lateness {
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	return adminapi.Lateness{Released: l.Count, P50Ms: ms(l.AtMost(0.5)), P99Ms: ms(l.AtMost(0.99)), MaxMs: ms(l.Max)}
}

func levelsOf(sum pending.Summary) (levels []adminapi.Level) {
	for _, n := range slices.Sorted(maps.Keys(sum.Levels)) {
		level := adminapi.Level{Level: n, Totals: *sum.Levels[n]}
		if n <= len(sum.Table) {
			level.Delay = delay.FormatDuration(sum.Table.Duration(n))
		}
		levels = append(levels, level)
	}
	return levels
}

func (cfg Config) levels(r exchange) error {
	sum, err := cfg.Pending.Summary(r.Context())
	if err != nil {
		return err
	}
	return r.ok(adminapi.Levels{Levels: levelsOf(sum)})
}

func (cfg Config) clients(r exchange) error {
	return r.ok(adminapi.Clients{Clients: cfg.Clients(), Now: cfg.now()})
}
