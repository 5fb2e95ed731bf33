package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

func (f *fixture) retainAfter(d time.Duration) {
	f.wall.skip(d)
	(&retention{b: f.b}).enforce()
}

func TestAgeCountsFromReleaseAndSparesWhatWaits(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.RetainFor = time.Hour })
	old := f.send("orders", "old", "KEYS", "k")
	f.send("orders", "delayed", "DELAY", "18")
	f.ok(sendBackRequest(old))
	half := f.prepare("undecided")

	f.advance(time.Second)
	f.retainAfter(time.Hour)
	f.wantBodies("orders", "old")
	f.retainAfter(time.Millisecond)
	f.losePower()
	f.wantBodies("orders")
	f.want(req(codec.ViewMessage, "offset", fmt.Sprint(old)), codec.SystemError, "retention")
	f.want(queryRequest("orders", "k"), codec.QueryNotFound, "")
	f.want(queueRequest(codec.QueryConsumerOffset, "orders"), codec.QueryNotFound, "")
	wantPairs(t, f.want(pullRequest("orders", "0"), codec.PullOffsetMoved, "").Fields, "nextBeginOffset", "1",
		"minOffset", "1", "maxOffset", "1")

	f.advance(2 * time.Hour)
	f.ok(f.decision(half, sysCommitted))
	f.retainAfter(time.Hour)
	f.wantBodies("orders", "delayed", "undecided")
	f.wantBodies(retries, "old")
}

func TestSizeDropsTheOldestOfAllTopics(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.RetainBytes = 1 << 20 })
	body := strings.Repeat("x", 100<<10)
	for i := range 10 {
		f.send(fmt.Sprint("topic-", i%2), body)
	}
	f.retainAfter(time.Hour)
	same(t, "within the limit", len(f.messages("topic-0"))+len(f.messages("topic-1")), 10)

	for range 3 {
		f.send("topic-2", body)
	}
	f.retainAfter(0)
	for topic, want := range map[string]int64{"topic-0": 2, "topic-1": 2, "topic-2": 0} {
		same(t, "the first offset of "+topic, f.messages(topic)[0].QueueOffset, want)
	}
}
