package broker

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/codec"
)

func (c *client) figures() (all codec.Pairs) {
	c.t.Helper()
	var body struct{ Table map[string]string }
	must(c.t, json.Unmarshal(c.ok(req(28)).Body, &body))
	for name, value := range body.Table {
		all = append(all, pair(name, value))
	}
	return all
}

func statsRequest(name, key string) *codec.Command {
	return req(315, "statsName", name, "statsKey", key)
}

// stats returns the sums of the last minute, hour and day, and the last minute's rate.
func (c *client) stats(name, key string) string {
	c.t.Helper()
	var body map[string]periodStats
	must(c.t, json.Unmarshal(c.ok(statsRequest(name, key)).Body, &body))
	minute := body["statsMinute"]
	return fmt.Sprintf("%d %d %d at %.2f/s", minute.Sum, body["statsHour"].Sum, body["statsDay"].Sum, minute.PerSecond)
}

// rocketmq-exporter parses each of these, and reports none of them if one is missing.
func TestRuntimeInfoHasAllThatTheExporterReads(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.Dir, o.fs, o.MinFree = t.TempDir(), vfs.Default, 1 })
	got := f.figures()
	for form, names := range map[string]string{
		`-?\d+`: `msgPutTotalTodayNow msgPutTotalTodayMorning msgPutTotalYesterdayMorning msgGetTotalTodayNow
			msgGetTotalTodayMorning msgGetTotalYesterdayMorning bootTimestamp brokerVersion commitLogMinOffset
			sendThreadPoolQueueHeadWaitTimeMills sendThreadPoolQueueSize sendThreadPoolQueueCapacity commitLogMaxOffset
			pullThreadPoolQueueHeadWaitTimeMills pullThreadPoolQueueSize pullThreadPoolQueueCapacity dispatchMaxBuffer
			queryThreadPoolQueueHeadWaitTimeMills queryThreadPoolQueueSize queryThreadPoolQueueCapacity
			pageCacheLockTimeMills getMessageEntireTimeMax putMessageEntireTimeMax putMessageTimesTotal
			putMessageSizeTotal startAcceptSendRequestTimeStamp earliestMessageTimeStamp dispatchBehindBytes
			remainTransientStoreBufferNumbs`,
		`[\d.]+`:               `commitLogDiskRatio consumeQueueDiskRatio putMessageAverageSize`,
		`[\d.]+ [\d.]+ [\d.]+`: `putTps getMissTps getFoundTps getTotalTps getTransferedTps getTransferredTps`,
		`\d+ B`:                `remainHowManyDataToFlush`,
		`(\[\S+\]:\d+ ){13}`:   `putMessageDistributeTime`,

		`Total : [\d.]+ \w+, Free : [\d.]+ \w+\.`: `commitLogDirCapacity`,
		// These are not kept, so they must be absent.
		``: `putLatency99 putLatency999 timerCongestNum timerEnqueueTps ackThreadPoolQueueSize`,
	} {
		for name := range strings.FieldsSeq(names) {
			if !regexp.MustCompile("^" + form + "$").MatchString(got.Get(name)) {
				t.Errorf("%s is %q, want %s", name, got.Get(name), form)
			}
		}
	}
}

func TestRuntimeInfoCountsTraffic(t *testing.T) {
	f := newFixture(t)
	for range 4 {
		f.send("orders", "x")
	}
	size := len(f.ok(pullRequest("orders", "0")).Body)
	f.want(pullRequest("orders", "4"), codec.PullNotFound, "")
	f.b.syncs.watchers.Wait()

	f.wall.skip(10 * time.Second)
	wantPairs(t, f.figures(), "putTps", "0.4000 0.4000 0.4000", "getTransferredTps", "0.4000 0.4000 0.4000",
		"getFoundTps", "0.1000 0.1000 0.1000", "getMissTps", "0.1000 0.1000 0.1000", "getTotalTps",
		"0.2000 0.2000 0.2000",
		"putMessageTimesTotal", "4", "putMessageSizeTotal", fmt.Sprint(size), "remainHowManyDataToFlush", "0 B")
	if got := f.figures().Get("putMessageDistributeTime"); !strings.HasPrefix(got, "[<=0ms]:4 [0~10ms]:0 ") {
		t.Errorf("the writes took %s, on a clock that stood still", got)
	}
	f.wall.skip(90 * time.Second)
	wantPairs(t, f.figures(), "putTps", "0.0000 0.0000 0.0400", "runtime", "[ 0 days, 0 hours, 1 minutes, 40 seconds ]")

	totals := func(yesterday, today, now string) {
		t.Helper()
		wantPairs(t, f.figures(),
			"msgPutTotalYesterdayMorning", yesterday, "msgPutTotalTodayMorning", today, "msgPutTotalTodayNow", now)
	}
	totals("0", "0", "4")
	f.wall.skip(12 * time.Hour)
	f.send("orders", "x")
	totals("0", "4", "5")
	wantPairs(t, f.figures(), "msgGetTotalTodayMorning", "4")
	f.wall.skip(24 * time.Hour)
	totals("4", "5", "5")
	f.send("orders", "x")
	f.wall.skip(72 * time.Hour)
	totals("6", "6", "6")
}

func TestTrafficOfTopicsAndGroups(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 1)
	f.want(statsRequest("TOPIC_PUT_NUMS", "orders"), codec.SystemError, "no figure")

	f.ok(sendBackRequest(f.send("orders", "failed")))
	f.ok(f.decision(f.ok(newSend("orders", "committed", "TRAN_MSG", "true").Command()), sysCommitted))
	f.send("orders", "delayed", "DELAY", "1")
	f.advance(time.Second)
	size := len(f.ok(pullRequest("orders", "0")).Body)
	f.wall.skip(30 * time.Second)

	sizes := fmt.Sprintf("%d %[1]d %[1]d at %.2f/s", size, float64(size)/30)
	for _, c := range [][3]string{
		{"TOPIC_PUT_NUMS", "orders", "3 3 3 at 0.10/s"},
		{"TOPIC_PUT_SIZE", "orders", sizes},
		{"TOPIC_PUT_NUMS", halfTopic, "1 1 1 at 0.03/s"},
		{"TOPIC_PUT_NUMS", scheduleTopic, "2 2 2 at 0.07/s"},
		{"GROUP_GET_NUMS", "orders@billing", "3 3 3 at 0.10/s"},
		{"GROUP_GET_SIZE", "orders@billing", sizes},
		{"SNDBCK_PUT_NUMS", "orders@billing", "1 1 1 at 0.03/s"},
		{"BROKER_PUT_NUMS", Cluster, "3 3 3 at 0.10/s"},
		{"BROKER_GET_NUMS", Cluster, "3 3 3 at 0.10/s"},
	} {
		same(t, c[0]+" of "+c[1], f.stats(c[0], c[1]), c[2])
	}
	for _, c := range [][2]string{
		{"GROUP_GET_NUMS", "orders@other"}, {"GROUP_GET_NUMS", "@"}, {"BROKER_PUT_NUMS", "other"},
		{"GROUP_GET_LATENCY", "orders@billing"},
	} {
		f.want(statsRequest(c[0], c[1]), codec.SystemError, "no figure")
	}

	for _, step := range []struct {
		wait time.Duration
		want string
	}{{time.Minute, "0 3 3 at 0.00/s"}, {time.Hour, "0 0 3 at 0.00/s"}, {23 * time.Hour, "0 0 0 at 0.00/s"}} {
		f.wall.skip(step.wait)
		same(t, fmt.Sprint("after ", step.wait), f.stats("TOPIC_PUT_NUMS", "orders"), step.want)
	}

	f.ok(req(207, "groupName", "billing"))
	f.want(statsRequest("GROUP_GET_NUMS", "orders@billing"), codec.SystemError, "no figure")
	f.ok(req(codec.DeleteTopic, "topic", "orders"))
	f.want(statsRequest("TOPIC_PUT_NUMS", "orders"), codec.SystemError, "no figure")
	same(t, "the broker's total", f.stats("BROKER_PUT_NUMS", Cluster), "0 0 0 at 0.00/s")
}
