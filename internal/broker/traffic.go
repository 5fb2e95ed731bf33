package broker

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/broker/storage"
)

// maxFlows bounds the flows that are measured. Each takes about 1.5 KiB.
const maxFlows = 50_000

// Apache's brokers keep delayed messages and undecided transactions in these topics.
// Tools ask for their traffic by these names.
const (
	scheduleTopic = "SCHEDULE_TOPIC_XXXX"
	halfTopic     = "RMQ_SYS_TRANS_HALF_TOPIC"
)

type direction int

const (
	stored direction = iota
	pulled
	sentBack
)

// A flow is traffic of one topic, with one group unless it is being stored. With no topic, it is
// that of the whole broker.
type flow struct {
	direction    direction
	topic, group string
}

type groupQueue struct {
	group string
	queue storage.Queue
}

// traffic counts what has passed through the broker since it started. None of it is stored.
type traffic struct {
	clock   delay.Clock
	started int64

	mu          sync.Mutex
	flows       map[flow]meter
	puts, gets  dailyCount
	putBytes    int64
	misses      meter // reads that found nothing
	slowestRead time.Duration
	pulledTo    map[groupQueue]int64 // where each group's last pull ended
}

func newTraffic(clock delay.Clock) *traffic {
	t := &traffic{
		clock:    clock,
		started:  clock.Now().UnixMilli(),
		flows:    map[flow]meter{},
		misses:   newMeter(lastTenSeconds, lastMinute, lastTenMinutes),
		pulledTo: map[groupQueue]int64{},
	}
	for _, d := range []direction{stored, pulled} {
		t.flows[flow{direction: d}] = newMeter(lastTenSeconds, lastMinute, lastTenMinutes, lastHour, lastDay)
	}
	return t
}

// add needs t.mu.
func (t *traffic) add(f flow, now time.Time, amount tally) {
	m, ok := t.flows[f]
	if !ok && len(t.flows) < maxFlows {
		m = newMeter(lastMinute, lastHour, lastDay)
		t.flows[flow{f.direction, strings.Clone(f.topic), strings.Clone(f.group)}] = m
	}
	m.add(now.UnixMilli(), amount)
}

// count adds to a flow that is not part of the broker's totals.
func (t *traffic) count(f flow, amount tally) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(f, t.clock.Now(), amount)
}

// countPut counts messages that have entered a topic.
func (t *traffic) countPut(topic string, amount tally) {
	now := t.clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(flow{direction: stored}, now, amount)
	t.add(flow{direction: stored, topic: topic}, now, amount)
	t.puts.add(now, amount.messages)
	t.putBytes += amount.bytes
}

// countRead counts the last try of a pull.
func (t *traffic) countRead(p *pull, took time.Duration) {
	now := t.clock.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slowestRead = max(t.slowestRead, took)
	key := groupQueue{p.group, p.queue}
	if _, known := t.pulledTo[key]; known || len(t.pulledTo) < storage.MaxOffsets {
		t.pulledTo[key] = min(p.page.Next, p.page.Max)
	}
	if p.page.Count == 0 {
		t.misses.add(now.UnixMilli(), tally{times: 1})
		return
	}
	amount := tally{messages: int64(p.page.Count), bytes: int64(len(p.page.Records)), times: 1}
	t.add(flow{direction: pulled}, now, amount)
	t.add(flow{pulled, p.topic, p.group}, now, amount)
	t.gets.add(now, amount.messages)
}

// read also reports whether the flow is measured. One that has had no traffic is not.
func (t *traffic) read(f flow, p period) (reading, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m, ok := t.flows[f]
	return m.read(p, t.started, t.clock.Now().UnixMilli()), ok
}

// pullOffset returns where a group's last pull of a queue ended, or 0.
func (t *traffic) pullOffset(group string, queue storage.Queue) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pulledTo[groupQueue{group, queue}]
}

func (t *traffic) forgetTopic(topic storage.Topic) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.flows, func(f flow, _ meter) bool { return f.topic == topic.Name })
	maps.DeleteFunc(t.pulledTo, func(key groupQueue, _ int64) bool { return key.queue.Topic == topic.ID })
}

func (t *traffic) forgetGroup(group string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.flows, func(f flow, _ meter) bool { return f.group == group })
	maps.DeleteFunc(t.pulledTo, func(key groupQueue, _ int64) bool { return key.group == group })
}

// dailyCount is a total, and what it was at the last two local midnights.
type dailyCount struct {
	total, today, yesterday int64
	day                     int64 // counted from the epoch
}

func (c *dailyCount) add(now time.Time, n int64) {
	const secondsInADay = 24 * 60 * 60
	_, zoneOffset := now.Zone()
	day := (now.Unix() + int64(zoneOffset)) / secondsInADay
	for range min(day-c.day, 2) {
		c.yesterday = c.today
		c.today = c.total
	}
	c.day = max(c.day, day)
	c.total += n
}

// recordOverhead is the size of a record that has no topic, body or properties.
var recordOverhead = len((&codec.Record{BornHost: peerHost, StoreHost: storeHost}).Append(nil))

// tallyOf measures one write.
func tallyOf(records ...codec.Record) tally {
	amount := tally{messages: int64(len(records)), times: 1}
	for i := range records {
		r := &records[i]
		amount.bytes += int64(recordOverhead + len(r.Topic) + len(r.Body) + codec.PropertiesSize(r.Properties))
	}
	return amount
}

// countPut measures records that are on their way into a topic.
func (b *Broker) countPut(commit *storage.Commit, records ...codec.Record) {
	amount := tallyOf(records...)
	b.traffic.countPut(records[0].Topic, amount)
	b.syncs.watch(commit, amount)
}
