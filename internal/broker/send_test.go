package broker

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

func TestASendIsStoredWhole(t *testing.T) {
	f := newFixture(t)
	f.send("orders", "first")
	s := newSend("orders", "\x00\xff", "TAGS", "paid", "WAIT", "true", "empty", "", "名", "值")
	s.Queue, s.Flag, s.SysFlag, s.ReconsumeTimes = 3, 7, codec.SysCompressed, 2
	receipt := f.ok(s.Command())
	wantPairs(t, receipt.Fields, "queueId", "3", "queueOffset", "0", "MSG_REGION", "DefaultRegion", "TRACE_ON", "true")

	want := codec.Record{
		Topic: "orders", Queue: 3, LogOffset: f.logOffset(receipt), Flag: 7, SysFlag: codec.SysCompressed,
		ReconsumeTimes: 2,
		BornTime:       1234, BornHost: peerHost, StoreTime: epoch.UnixMilli(), StoreHost: storeHost,
		Properties: pairs("TAGS", "paid", "名", "值", "CLUSTER", Cluster, "MSG_REGION", region), Body: []byte("\x00\xff"),
	}
	if got := f.messages("orders")[1]; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestWrongSendsAreRefusedAndStoreNothing(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 4)
	f.createTopic("closed", 0)
	entry := (&codec.BatchEntry{Body: []byte("x")}).Append(nil)
	for _, c := range []struct {
		change func(*codec.Send)
		code   codec.Code
		remark string
	}{
		{func(s *codec.Send) { s.Topic = "" }, 1, `"" is not a topic name`},
		{func(s *codec.Send) { s.Topic = strings.Repeat("t", 128) }, 1, "use 1 to 127"},
		{func(s *codec.Send) { s.Topic = "a\nb" }, 1, `"a\nb" is not a topic name`},
		{func(s *codec.Send) { s.Topic = "SCHEDULE_TOPIC_XXXX" }, 16, "takes no sends"},
		{func(s *codec.Send) { s.Topic, s.Template = "other", "orders" }, 17, "does not exist"},
		{func(s *codec.Send) { s.Queue = 4 }, 1, "request queueId[4] is illegal"},
		{func(s *codec.Send) { s.Topic, s.Queue = "closed", -1 }, 1, "0 write queues"},
		{func(s *codec.Send) { s.Body = make([]byte, MaxMessageSize+1) }, 13, "4194305 bytes"},
		{func(s *codec.Send) { s.Properties = pairs("a", strings.Repeat("x", 32760)) }, 13, "limit is 32767"},
		{func(s *codec.Send) { s.Properties = pairs("DELAY", "soon") }, 1, `DELAY is "soon"`},
		{func(s *codec.Send) { s.Properties = pairs("DELAY", "1", "TRAN_MSG", "true") }, 13, "transactional"},
		{func(s *codec.Send) { s.Batch, s.Body, s.Properties = true, entry, pairs("DELAY", "1") }, 13, "one by one"},
		{func(s *codec.Send) { s.Batch, s.Body = true, nil }, 13, "empty"},
		{func(s *codec.Send) { s.Batch, s.Body = true, []byte(string(entry)+"x") }, 1, "runs past"},
	} {
		s := newSend("orders", "body")
		c.change(s)
		f.want(s.Command(), c.code, c.remark)
	}
	f.advance(time.Hour)
	f.wantBodies("orders")
}

func TestTheLargestMessageComesBack(t *testing.T) {
	f := newFixture(t)
	f.send("orders", strings.Repeat("x", MaxMessageSize))
	f.send("orders", "next")
	records := f.records(f.ok(pullRequest("orders", "0")))
	same(t, "messages", len(records), 1)
	same(t, "size", len(records[0].Body), MaxMessageSize)
}

func TestABatchTakesConsecutiveOffsets(t *testing.T) {
	f := newFixture(t)
	f.send("orders", "before")
	s := newSend("orders", "", "UNIQ_KEY", "of the header")
	s.Batch = true
	for i := range 3 {
		s.Body = (&codec.BatchEntry{
			Flag: int32(i), Body: []byte{'a' + byte(i)}, Properties: pairs("UNIQ_KEY", strconv.Itoa(i)),
		}).Append(s.Body)
	}
	receipt := f.ok(s.Command())
	wantPairs(t, receipt.Fields, "queueOffset", "1")
	f.wantBodies("orders", "before", "a", "b", "c")
	ids := strings.Split(receipt.Fields.Get("msgId"), ",")
	for i, r := range f.messages("orders")[1:] {
		same(t, "id", ids[i], offsetID(r.LogOffset))
		same(t, "flag", r.Flag, int32(i))
		wantPairs(t, r.Properties, "UNIQ_KEY", strconv.Itoa(i))
	}
}

func TestPipelinedSendsKeepTheirOrder(t *testing.T) {
	f := newFixture(t)
	var want []string
	var last int32
	for i := range 500 {
		want = append(want, strconv.Itoa(i))
		cmd := newSend("orders", want[i]).Command()
		if i < 499 {
			cmd.Flag = codec.FlagOneWay
		}
		last = f.start(cmd)
	}
	wantPairs(t, f.reply(last).Fields, "queueOffset", "499")
	f.wantBodies("orders", want...)
	f.wantSilence()
}

func TestOneWaySendsOutliveTheirConnection(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 1)
	parked := f.start(pullRequest("orders", "0", "sysFlag", "6", "subscription", "last"))
	f.wantSilence()

	c := f.dial()
	for i := range 200 { // as rocketmq-client-go sends them: with replies that nobody reads
		c.start(newSend("orders", strconv.Itoa(i)).Command())
	}
	c.start(newSend("orders", "last", "TAGS", "last").Command())
	must(t, c.conn.Close())
	wantPairs(t, f.check(f.reply(parked), codec.Success, "").Fields, "maxOffset", "201")
}

// smallDisk reports as much free space as the test says.
type smallDisk struct {
	vfs.FS
	free atomic.Uint64
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load(), TotalBytes: 1 << 40}, nil
}

func TestBelowTheDiskFloorOnlyGrowthIsRefused(t *testing.T) {
	disk := &smallDisk{}
	disk.free.Store(1 << 30)
	f := newFixture(t, func(o *Options) { disk.FS, o.fs = o.fs, disk })
	setFree := func(mib uint64) {
		disk.free.Store(mib << 20)
		f.wall.skip(time.Second)
	}
	offset := f.send("orders", "kept")
	f.send("orders", "delayed", "DELAY", "1")
	half := f.prepare("committed")

	setFree(100)
	for _, properties := range [][]string{nil, {"DELAY", "1"}, {"TRAN_MSG", "true"}} {
		f.want(newSend("orders", "refused", properties...).Command(), codec.ServiceNotAvailable,
			"100 MiB free, and the floor is 256 MiB")
	}
	f.ok(pullRequest("orders", "0"))
	f.ok(queueRequest(codec.UpdateConsumerOffset, "orders", "commitOffset", "1"))
	f.start(sendBackRequest(offset))
	f.wantSilence()
	f.advance(time.Second)
	f.ok(f.decision(half, sysCommitted))
	f.send("orders", "released", "TMINUS_ID", "1")

	setFree(63)
	f.want(newSend("orders", "refused", "TMINUS_ID", "2").Command(), codec.ServiceNotAvailable, "the floor is 64 MiB")
	setFree(256)
	f.send("orders", "again")
	f.wantBodies("orders", "kept", "delayed", "committed", "released", "again")
}

func TestARequesterGetsItsReply(t *testing.T) {
	f := newFixture(t)
	requester := f.dial()
	requester.ok(producerHeartbeat("asker"))
	answer := func(to string) *codec.Command {
		cmd := newSend(Cluster+"_REPLY_TOPIC", "pong", "REPLY_TO_CLIENT", to, "CORRELATION_ID", "7").Command()
		cmd.Code = codec.SendReplyV2
		return cmd
	}
	f.want(answer("nobody"), codec.SystemError, `"nobody" (REPLY_TO_CLIENT), which is not connected`)

	for _, code := range []codec.Code{codec.Success, codec.SystemError} {
		sent := f.start(answer("asker"))
		push := requester.asked(wire.PushReply)
		same(t, "body", string(push.Body), "pong")
		wantPairs(t, codec.ParseProperties(push.Fields.Get("properties")), "CORRELATION_ID", "7", "PUSH_REPLY_TIME",
			fmt.Sprint(epoch.UnixMilli()))
		f.wantSilence()
		requester.write(push.Reply(code, ""))
		f.check(f.reply(sent), code, "")
	}

	sent := f.start(answer("asker"))
	f.wantSilence()
	f.wall.advance(callTimeout)
	f.check(f.reply(sent), codec.SystemError, "no answer in 10s")
}
