package broker

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
)

func TestWhatIsAcknowledgedSurvivesPowerLoss(t *testing.T) {
	f := newFixture(t)
	first := f.send("orders", "plain")
	f.losePower()
	f.ok(sendBackRequest(first))
	f.losePower()
	f.send("orders", "delayed", "DELAY", "1")
	f.losePower()
	half := f.prepare("undecided")
	f.losePower()
	f.ok(withBody(req(200), `{"groupName":"stopped","consumeEnable":false}`))
	f.losePower()

	if next := f.send("orders", "after"); next <= f.logOffset(half) {
		t.Errorf("log offset %d was given out after %d", next, f.logOffset(half))
	}
	f.ok(f.decision(half, sysCommitted))
	f.advance(10 * time.Second)
	f.wantBodies("orders", "plain", "after", "undecided", "delayed")
	f.wantBodies(retries, "plain")
	f.want(pullRequest("orders", "0", "consumerGroup", "stopped"), codec.NoPermission, "")
}

// slowDisk holds the syncs of logs while gate is locked.
type slowDisk struct {
	vfs.FS
	gate sync.RWMutex
}

type slowFile struct {
	vfs.File
	disk *slowDisk
}

func (d *slowDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := d.FS.Create(name, category)
	return slowFile{f, d}, err
}

func (f slowFile) SyncData() error {
	f.disk.gate.RLock()
	defer f.disk.gate.RUnlock()
	return f.File.SyncData()
}

// flood writes a frame until the broker stops reading, and returns how many whole ones it took.
func flood(t *testing.T, conn net.Conn, frame []byte) (n int) {
	t.Helper()
	for ; n*len(frame) < 64<<20; n++ {
		must(t, conn.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
		if _, err := conn.Write(frame); errors.Is(err, os.ErrDeadlineExceeded) {
			return n
		}
	}
	t.Fatal("the broker took 64 MiB without pushing back")
	return 0
}

func TestASlowDiskSlowsProducersAndHidesTheirMessages(t *testing.T) {
	disk := &slowDisk{}
	f := newFixture(t, func(o *Options) { disk.FS, o.fs = o.fs, disk })
	f.createTopic("orders", 1)
	f.want(pullRequest("orders", "0"), codec.PullNotFound, "")
	f.ok(queueRequest(codec.UpdateConsumerOffset, "orders", "commitOffset", "0"))

	disk.gate.Lock()
	resume := sync.OnceFunc(disk.gate.Unlock)
	defer resume()
	first := f.start(newSend("orders", "first").Command())
	f.want(pullRequest("orders", "0"), codec.PullNotFound, "")
	f.wantSilence()
	producer := f.dial()
	taken := flood(t, producer.conn, newSend("orders", strings.Repeat("x", 16<<10)).Command().Encode())

	resume()
	f.check(f.reply(first), codec.Success, "")
	for range taken {
		producer.check(producer.reply(0), codec.Success, "")
	}
}

func TestAClientThatDoesNotReadHoldsUpOnlyItself(t *testing.T) {
	f := newFixture(t)
	f.send("orders", strings.Repeat("x", 64<<10))
	stalled := f.dial()
	stalled.ok(consumerHeartbeat("stalled", toOrders))
	flood(t, stalled.conn, pullRequest("orders", "0").Encode())

	c := f.b.clients.byClientID("stalled")
	c.out.mu.Lock()
	queued := c.out.size
	c.out.mu.Unlock()
	if queued > outboxPause+128<<10 {
		t.Errorf("%d bytes are queued for it", queued)
	}
	f.ok(consumerHeartbeat("lively", toOrders))
	f.send("orders", "next")
}

func TestGarbageEndsOnlyItsConnection(t *testing.T) {
	f := newFixture(t)
	for _, garbage := range []string{"GET / HTTP/1.1\r\n\r\n", "\x00\x00\x00\x06\x00\x00\x00\x02{]"} {
		c := f.dial()
		_, err := io.WriteString(c.conn, garbage)
		must(t, err)
		if _, err := c.read(); !errors.Is(err, io.EOF) {
			t.Errorf("after %q: %v, want the end of the connection", garbage, err)
		}
	}
	f.want(req(31999), codec.NotSupported, "31999")
}

func TestFramesMayArriveInPieces(t *testing.T) {
	f := newFixture(t)
	cmd := newSend("orders", strings.Repeat("x", 3*minReadBuffer)).Command()
	cmd.Encoding = codec.Binary
	for _, b := range cmd.Append(cmd.Encode()) {
		_, err := f.conn.Write([]byte{b})
		must(t, err)
	}
	for range 2 {
		same(t, "encoding", f.check(f.reply(0), codec.Success, "").Encoding, codec.Binary)
	}
}

func TestCloseUnderLoadKeepsWhatItAcknowledged(t *testing.T) {
	f := newFixture(t)
	var acknowledged atomic.Int64
	var producers, started sync.WaitGroup
	for range 4 {
		c := f.dial()
		started.Add(1)
		producers.Go(func() {
			for running := sync.OnceFunc(started.Done); ; running() {
				_, _ = c.conn.Write(newSend("orders", "x").Command().Encode())
				if reply, err := c.read(); err != nil || reply.Code != codec.Success {
					running()
					return
				}
				acknowledged.Add(1)
			}
		})
	}
	started.Wait()
	f.start(pullRequest("orders", "0", "sysFlag", "6", "queueId", "1"))
	must(t, f.b.Close())
	producers.Wait()
	if _, err := f.b.Dial(t.Context()); err == nil {
		t.Error("a closed broker took a connection")
	}

	f.open(t, f.b.opts)
	if stored := len(f.messages("orders")); stored < int(acknowledged.Load()) || stored < 4 {
		t.Errorf("%d are stored, of %d acknowledged", stored, acknowledged.Load())
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	b, err := Open(Options{Dir: dir})
	must(t, err)
	defer func() { must(t, b.Close()) }()
	for want, opts := range map[string]Options{
		"locked by another tminus":          {Dir: dir},
		"needs a data directory":            {},
		"retain-for is -1s":                 {Dir: dir, RetainFor: -time.Second},
		"retain-bytes is 10;":               {Dir: dir, RetainBytes: 10},
		"max-topics is -1":                  {Dir: dir, MaxTopics: -1},
		"transaction-check-interval is 1ms": {Dir: dir, TransactionCheckInterval: time.Millisecond},
	} {
		if _, err := Open(opts); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func TestSettingsTellTheLevels(t *testing.T) {
	f := newFixture(t, func(o *Options) { o.Levels = delay.Levels{time.Second, 48 * time.Hour} })
	text := string(f.ok(req(codec.GetBrokerConfig)).Body)
	for _, line := range []string{
		"messageDelayLevel=1s 2d\n", "maxMessageSize=4194304\n", "autoCreateTopicEnable=true\n",
	} {
		if !strings.Contains(text, line) {
			t.Errorf("no %q in\n%s", line, text)
		}
	}
}
