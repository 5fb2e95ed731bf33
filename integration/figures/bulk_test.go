//go:build integration

package figures_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

const (
	bulkMessages = 64_000
	// The idle lanes are 625 topics of 16 queues, with a message at each of 18 levels.
	idleTopics, idleQueues, idleLevels = 625, 16, 18
	idleLanes                          = idleTopics * idleQueues * idleLevels
)

// BenchmarkPublishedBulk sets purging, exporting and importing beside accepting, and many lanes beside few.
func BenchmarkPublishedBulk(b *testing.B) {
	c, steady := startWarm(b)
	few, many := c.Endpoint().NewTopic(b, "few"), c.Endpoint().CreateTopic(b, "many", 8000)
	speeds := newTable(fmt.Sprint("64,000 messages of 1 KiB, in ", few.Queues, " lanes"), "Speed", "CPU for each")
	idle := newTable("Nothing due, and an open console", "Another topic's p99", "CPU when idle", "The overview")
	for _, store := range stores {
		b.Run("Speed/"+store, func(b *testing.B) { measureBulk(b, c, store, few, many, speeds) })
		b.Run("Idle/"+store, func(b *testing.B) { measureIdleLanes(b, c, store, steady, idle) })
	}
	if !b.Failed() {
		publish(b, "bulk", speeds.String()+"\n"+idle.String())
	}
}

// site is a server with its store.
type site struct {
	*rig.Tminus
	redis *rig.Redis // or nil
}

func startSite(b *testing.B, c *rig.Cluster, store string) (s site) {
	var flags []string
	if store == "Redis" {
		s.redis = startRedis(b)
		flags = []string{"--redis", s.redis.URL()}
	}
	s.Tminus = c.Proxy(b, flags...)
	s.Endpoint.BrokerAddr(b, "broker-a", codec.MasterID)
	return s
}

func (s site) stop(b *testing.B) {
	s.Stop(b)
	if s.redis != nil {
		s.redis.Kill()
	}
}

// cpu includes Redis's.
func (s site) cpu(b *testing.B) time.Duration {
	used := s.Usage(b).CPU
	if s.redis != nil {
		used += s.redis.CPU(b)
	}
	return used
}

// pending runs a command, with its output in a file.
func (s site) pending(b *testing.B, output string, args ...string) {
	out, err := os.Create(output)
	must(b, err)
	cmd := s.PendingCommand(b.Context(), args...)
	cmd.Stdout = out
	cmd.Stderr = os.Stderr
	must(b, cmd.Run())
	must(b, out.Close())
}

func (s site) expectHeld(b *testing.B, want int64) {
	held, err := s.API().Count(b.Context(), adminapi.Filter{})
	must(b, err)
	if held.Count != want {
		b.Fatalf("%d are held, want %d", held.Count, want)
	}
}

// cost is that of one kind of work on bulkMessages, in each round.
type cost struct{ speed, cpu samples }

// add does some work. The CPU includes what is spent until settle returns, and the speed does not.
func (c *cost) add(b *testing.B, s site, work, settle func()) {
	before, start := s.cpu(b), time.Now()
	work()
	c.speed = append(c.speed, bulkMessages/time.Since(start).Seconds())
	settle()
	c.cpu = append(c.cpu, float64((s.cpu(b)-before).Microseconds())/bulkMessages)
}

// addWrites counts the CPU of the compactions that follow.
func (c *cost) addWrites(b *testing.B, s site, work func()) {
	c.add(b, s, work, func() { awaitIdle(b, s.Tminus) })
}

func measureBulk(b *testing.B, c *rig.Cluster, store string, few, many rig.Topic, figures *table) {
	file := filepath.Join(b.TempDir(), "export.jsonl")
	fill := func(s site, topic rig.Topic) {
		sends := load{topic: topic, size: 1024, connections: 1, inFlight: 512, delay: inAMonth}
		sends.send(b, s.Endpoint, 0, bulkMessages)
	}
	export := func(s site, spent *cost) {
		spent.add(b, s, func() { s.pending(b, file, "export") }, func() {})
		lines, err := os.ReadFile(file)
		must(b, err)
		if count := bytes.Count(lines, []byte("\n")); count != bulkMessages {
			b.Fatalf("the export has %d lines, want %d", count, bulkMessages)
		}
	}
	purge := func(s site, spent *cost) {
		spent.addWrites(b, s, func() { s.pending(b, os.DevNull, "purge", "--all", "--yes") })
		s.expectHeld(b, 0)
	}
	var accepting, exporting, purging, importing, acceptingMany, exportingMany, purgingMany cost
	for range rounds {
		s := startSite(b, c, store)
		accepting.addWrites(b, s, func() { fill(s, few) })
		export(s, &exporting)
		purge(s, &purging)
		s.stop(b)

		s = startSite(b, c, store)
		importing.addWrites(b, s, func() { s.pending(b, os.DevNull, "import", file) })
		s.expectHeld(b, bulkMessages)
		s.stop(b)
	}
	s := startSite(b, c, store)
	acceptingMany.addWrites(b, s, func() { fill(s, many) })
	for range rounds {
		export(s, &exportingMany)
	}
	purge(s, &purgingMany)

	row := func(work string, c cost) { figures.row(store+": "+work, c.speed.in("/s"), c.cpu.in(" µs")) }
	row("accept", accepting)
	row("purge", purging)
	row("import", importing)
	row("export", exporting)
	row("accept, in 8,000 lanes", acceptingMany)
	row("purge, in 8,000 lanes", purgingMany)
	row("export, in 8,000 lanes", exportingMany)
	fmt.Print(figures)
}

func measureIdleLanes(b *testing.B, c *rig.Cluster, store string, steady rig.Topic, figures *table) {
	s := startSite(b, c, store)
	defer watchConsole(b, s)()
	row := func(lanes int64) {
		const quiet = 4 * time.Second
		before := s.cpu(b)
		time.Sleep(quiet)
		share := 100 * float64(s.cpu(b)-before) / float64(quiet)
		overview := timeRead(b, s.Tminus, fmt.Sprint(`"held":`, lanes), func() string { return "/overview" })
		figures.row(store+": "+humanize.Comma(lanes)+" lanes", steadyP99(b, s.Tminus, steady).in(" ms"),
			number(share)+"% of a core", overview)
	}
	row(0)
	s.pending(b, os.DevNull, "import", writeIdleLanes(b))
	awaitIdle(b, s.Tminus)
	row(idleLanes)
	fmt.Print(figures)
}

// watchConsole reads, once a second, what a scrape and the console's overview read.
func watchConsole(b *testing.B, s site) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-time.After(time.Second):
			case <-stopping:
				return
			}
			for _, path := range []string{"/metrics", "/api/v1/overview", "/api/v1/histogram"} {
				get(b, s.Tminus, path)
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

// writeIdleLanes returns the name of an export that has one message in each lane, due in a day or more.
func writeIdleLanes(b *testing.B) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "lanes.jsonl"))
	must(b, err)
	out := bufio.NewWriter(file)
	lines := json.NewEncoder(out)
	now, host := time.Now(), netip.MustParseAddrPort("127.0.0.1:10911")
	for n := range idleLanes {
		lane := delay.Lane{
			Broker: "broker-a", Topic: fmt.Sprint("idle-", n/(idleQueues*idleLevels)),
			Queue: int32(n / idleLevels % idleQueues), Level: 1 + n%idleLevels,
		}
		id := codec.OffsetID{Host: host, Offset: int64(delay.MakeID(uint64(n+1), lane))}
		must(b, lines.Encode(adminapi.Entry{
			Version: 1, Export: "lanes", Number: int64(n + 1), ID: id.String(),
			Broker: lane.Broker, Topic: lane.Topic, Queue: lane.Queue, Level: lane.Level,
			Due:      adminapi.Time(now.Add(24*time.Hour + time.Duration(n)*time.Second).UnixMilli()),
			Accepted: adminapi.Time(now.UnixMilli()), Properties: map[string]string{}, Body: []byte("idle"),
		}))
	}
	must(b, out.Flush())
	must(b, file.Close())
	return file.Name()
}
