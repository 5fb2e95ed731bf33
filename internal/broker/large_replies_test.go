package broker

import (
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// longPolls returns consumers that wait for the first message of "orders".
func (f *fixture) longPolls(n int) []*client {
	consumers := make([]*client, n)
	for i := range consumers {
		consumers[i] = f.dial()
		consumers[i].start(pullRequest("orders", "0", "sysFlag", "6", "suspendTimeoutMillis", "60000"))
		consumers[i].wantSilence()
	}
	return consumers
}

// firstBytes reports each consumer once the broker has begun to write to it. It reads no more than that.
func firstBytes(t *testing.T, consumers []*client) <-chan *client {
	begun := make(chan *client, len(consumers))
	var peeking sync.WaitGroup
	for _, c := range consumers {
		peeking.Go(func() {
			_, _ = c.in.Peek(1) // a failure shows in the next read
			begun <- c
		})
	}
	t.Cleanup(func() {
		for _, c := range consumers {
			_ = c.conn.Close()
		}
		peeking.Wait()
	})
	return begun
}

func TestConsumersGetALargeMessageInTurn(t *testing.T) {
	const consumers, budget = 100, 128 << 20
	f := newFixture(t)
	f.createTopic("orders", 1)
	begun := firstBytes(t, f.longPolls(consumers))
	body := strings.Repeat("x", MaxMessageSize)
	before := liveHeap()
	f.send("orders", body)

	for i := range consumers {
		c := <-begun
		if i%10 == 0 {
			if grown := liveHeap() - before; grown > budget {
				t.Fatalf("the heap has grown by %d MiB, and the budget is %d", grown>>20, budget>>20)
			}
		}
		reply, err := c.read()
		must(t, err)
		if got := bodies(c.records(reply)); len(got) != 1 || got[0] != body {
			t.Fatalf("consumer %d got code %d and %d messages", i, reply.Code, len(got))
		}
	}
}

func TestConsumersThatDoNotReadLoseTheirTurn(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 1)
	begun := firstBytes(t, f.longPolls(maxLargeReplies))
	offset := f.send("orders", strings.Repeat("x", MaxMessageSize))
	for range maxLargeReplies {
		<-begun
	}

	pull := f.start(pullRequest("orders", "0"))
	f.send("small", "passes")
	same(t, "small messages", len(f.records(f.ok(pullRequest("small", "0")))), 1)
	f.wantSilence()
	view := f.start(codec.NewRequest(codec.ViewMessage, codec.Int("offset", offset)))

	f.wall.advance(largeReplyTimeout)
	for _, opaque := range []int32{pull, view} {
		same(t, "size", len(f.records(f.check(f.reply(opaque), 0, ""))[0].Body), MaxMessageSize)
	}
}

func TestFiltersSkipLargeMessages(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 1)
	bySQL := []string{"expressionType", "SQL92", "subscription", "TAGS = 'b'"}
	waiting := f.start(pullRequest("orders", "0", append(bySQL, "sysFlag", "6")...))
	f.send("orders", strings.Repeat("a", 2*maxPullBytes), "TAGS", "a")
	wantPairs(t, f.want(pullRequest("orders", "0", bySQL...), codec.PullRetry, "").Fields, "nextBeginOffset", "1")
	wantPairs(t, f.want(pullRequest("orders", "0", "subscription", "b"), codec.PullRetry, "").Fields, "nextBeginOffset",
		"1")

	f.send("orders", strings.Repeat("b", 2*maxPullBytes), "TAGS", "b")
	wantPairs(t, f.check(f.reply(waiting), 0, "FOUND").Fields, "nextBeginOffset", "2")
}
