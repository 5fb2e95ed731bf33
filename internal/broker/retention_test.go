package broker

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

func queryRequest(topic, key string, fields ...string) *codec.Command {
	return req(codec.QueryMessage, append([]string{
		"topic", topic, "key", key, "maxNum", "32", "beginTimestamp", "0", "endTimestamp", fmt.Sprint(math.MaxInt64),
	}, fields...)...)
}

func (f *fixture) retainAfter(d time.Duration) {
	f.wall.skip(d)
	(&retention{b: f.b}).enforce()
}

func TestLookUpByKey(t *testing.T) {
	f := newFixture(t)
	f.send("other", "elsewhere", "KEYS", "k")
	for i := range 3 {
		f.send("orders", fmt.Sprint(i), "KEYS", fmt.Sprint(" k  own-", i), "UNIQ_KEY", fmt.Sprint("u", i))
		f.wall.skip(time.Second)
	}
	for want, query := range map[string]*codec.Command{
		"[0 1 2]": queryRequest("orders", "k"),
		"[1 2]":   queryRequest("orders", "k", "maxNum", "2"),
		"[1]":     queryRequest("orders", "k", "beginTimestamp", at(1000), "endTimestamp", at(1999)),
		"[2]":     queryRequest("orders", "own-2"),
		"[0]":     queryRequest("orders", "u0", "_UNIQUE_KEY_QUERY", "true"),
	} {
		same(t, "found", fmt.Sprint(bodies(f.records(f.ok(query)))), want)
	}
	f.want(queryRequest("orders", "own"), codec.QueryNotFound, "")
	f.want(queryRequest("missing", "k"), codec.QueryNotFound, "")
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
	wantPairs(t, f.want(pullRequest("orders", "0"), codec.PullOffsetMoved, "").Fields, "nextBeginOffset", "1", "minOffset", "1", "maxOffset", "1")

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
