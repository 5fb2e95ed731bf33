package broker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

func (c *client) prepare(body string, properties ...string) (receipt *codec.Command) {
	c.t.Helper()
	s := newSend("orders", body,
		append([]string{"TRAN_MSG", "true", "PGROUP", "producers", "UNIQ_KEY", body}, properties...)...)
	s.SysFlag = codec.SysPrepared
	return c.ok(s.Command())
}

func (c *client) decision(receipt *codec.Command, decision int, fields ...string) *codec.Command {
	return req(codec.EndTransaction, append([]string{
		"producerGroup", "producers", "commitOrRollback", fmt.Sprint(decision),
		"commitLogOffset", fmt.Sprint(c.logOffset(receipt)), "tranStateTableOffset", receipt.Fields.Get("queueOffset"),
	}, fields...)...)
}

// checksAfter lets time pass, and returns the check-backs that the client then gets.
func (f *fixture) checksAfter(d time.Duration) []*codec.Command {
	f.wall.skip(d)
	f.b.checkTransactions()
	return f.drain()
}

func TestTheFirstDecisionStands(t *testing.T) {
	f := newFixture(t)
	yes, no := f.prepare("yes"), f.prepare("no")
	wantPairs(t, yes.Fields, "transactionId", "yes")
	f.ok(f.decision(yes, 0))
	f.want(f.decision(yes, sysCommitted, "producerGroup", "others"), codec.SystemError, `"others"`)
	f.want(f.decision(yes, sysCommitted, "tranStateTableOffset", "1"), codec.SystemError, "not number 1")
	f.wantBodies("orders")

	f.ok(f.decision(yes, sysCommitted))
	f.ok(f.decision(no, sysRolledBack))
	f.losePower()
	for _, receipt := range []*codec.Command{yes, no} {
		f.want(f.decision(receipt, sysCommitted), codec.SystemError, "no transaction is undecided")
	}
	f.wantBodies("orders", "yes")
	committed := f.messages("orders")[0]
	same(t, "sysFlag", committed.SysFlag, sysCommitted)
	same(t, "prepared offset", committed.PreparedOffset, f.logOffset(yes))
}

func TestCheckBacksFollowTheTimeline(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.TransactionChecks = 2 })
	f.ok(producerHeartbeat("p"))
	receipt := f.prepare("open")
	f.advance(time.Hour)
	same(t, "early checks", len(f.checksAfter(5999*time.Millisecond)), 0)

	check := f.checksAfter(time.Millisecond)[0]
	same(t, "code", check.Code, codec.CheckTransaction)
	wantPairs(t, check.Fields, "commitLogOffset", fmt.Sprint(f.logOffset(receipt)), "tranStateTableOffset", "0",
		"transactionId", "open")
	record := f.records(check)[0]
	same(t, "topic", record.Topic, "orders")
	wantPairs(t, record.Properties, "__transactionId__", "open", "TRANSACTION_CHECK_TIMES", "1", "PGROUP", "producers")

	same(t, "early checks", len(f.checksAfter(DefaultTransactionCheckInterval-time.Millisecond)), 0)
	same(t, "second checks", len(f.checksAfter(time.Millisecond)), 1)
	f.wantBodies(abandonedTopic)
	same(t, "third checks", len(f.checksAfter(DefaultTransactionCheckInterval)), 0)
	f.wantBodies(abandonedTopic, "open")
	f.wantBodies("orders")
}

func TestAMessageCanPutOffItsCheck(t *testing.T) {
	f := newFixture(t)
	f.ok(producerHeartbeat("p"))
	f.prepare("slow", "CHECK_IMMUNITY_TIME_IN_SECONDS", "60")
	same(t, "early checks", len(f.checksAfter(59*time.Second)), 0)
	same(t, "checks", len(f.checksAfter(time.Second)), 1)
}

func TestATransactionWaitsForAProducer(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.TransactionChecks = 1 })
	f.prepare("open")
	for range 3 {
		same(t, "checks without a heartbeat", len(f.checksAfter(time.Hour)), 0)
	}
	f.ok(producerHeartbeat("p"))
	same(t, "checks", len(f.checksAfter(0)), 1)
}

func TestFullPropertiesDoNotBlockATransaction(t *testing.T) {
	f := newFixture(t)
	f.ok(producerHeartbeat("p"))
	receipt := f.prepare("full", "a", strings.Repeat("x", codec.MaxPropertiesSize-125))
	same(t, "checked", fmt.Sprint(bodies(f.records(f.checksAfter(time.Minute)[0]))), "[full]")
	f.ok(f.decision(receipt, sysCommitted))
	f.wantBodies("orders", "full")
}

func TestChecksRunUnprompted(t *testing.T) {
	f := newFixture(t, realTime, func(o *Options) { o.TransactionCheckInterval = minCheckInterval })
	f.ok(producerHeartbeat("p"))
	f.prepare("open")
	wantPairs(t, f.asked(codec.CheckTransaction).Fields, "msgId", "open")
}

func TestAFullDiskUsesUpNoChecks(t *testing.T) {
	disk := &smallDisk{}
	disk.free.Store(1 << 30)
	f := newFixture(t, func(o *Options) { disk.FS, o.fs, o.TransactionChecks = o.fs, disk, 1 })
	f.ok(producerHeartbeat("p"))
	f.prepare("open")
	disk.free.Store(1 << 20)
	for range 3 {
		same(t, "checks while full", len(f.checksAfter(DefaultTransactionCheckInterval)), 0)
	}
	disk.free.Store(1 << 30)
	same(t, "checks afterwards", len(f.checksAfter(DefaultTransactionCheckInterval)), 1)
}

func TestADeletedTopicsTransactionsGoWithIt(t *testing.T) {
	f := newFixture(t)
	f.ok(producerHeartbeat("p"))
	f.prepare("open")
	f.ok(codec.NewRequest(codec.DeleteTopic, pair("topic", "orders")))
	same(t, "checks", len(f.checksAfter(DefaultTransactionCheckInterval)), 0)
}
