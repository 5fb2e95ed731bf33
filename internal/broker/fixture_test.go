package broker

import (
	"bufio"
	"cmp"
	"encoding/json"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/wire"
	"github.com/tminus-mq/tminus/remoting"
)

// Importing gnet starts the goroutines of its pool.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// patience only keeps a broken test from hanging.
const patience = 30 * time.Second

// fakeClock moves when it is told to.
type fakeClock struct {
	mu     sync.Mutex
	up     time.Duration
	timers map[chan time.Time]time.Duration
}

var epoch = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

func (c *fakeClock) Now() time.Time { return epoch.Add(c.Uptime()) }

func (c *fakeClock) Uptime() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.up
}

func (c *fakeClock) After(d time.Duration) <-chan time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	timer := make(chan time.Time, 1)
	if c.timers == nil {
		c.timers = map[chan time.Time]time.Duration{}
	}
	c.timers[timer] = c.up + d
	return timer
}

// skip fires no timer, so background work runs only where a test calls it.
func (c *fakeClock) skip(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.up += d
}

func (c *fakeClock) advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.up += d
	for timer, at := range c.timers {
		if at <= c.up {
			timer <- epoch.Add(c.up)
			delete(c.timers, timer)
		}
	}
}

// fixture is a broker on a disk in memory, and one client of it.
type fixture struct {
	*client
	b          *Broker
	disk       *vfs.MemFS
	wall, test *fakeClock
}

func newFixture(t testing.TB, change ...func(*Options)) *fixture {
	t.Helper()
	f := &fixture{disk: vfs.NewCrashableMem(), wall: &fakeClock{}, test: &fakeClock{}}
	opts := Options{
		Dir: "data", AutoCreate: true, Clock: f.test, Logger: slog.New(slog.DiscardHandler), wall: f.wall, fs: f.disk,
	}
	for _, c := range change {
		c(&opts)
	}
	f.open(t, opts)
	return f
}

func (f *fixture) open(t testing.TB, opts Options) {
	t.Helper()
	b, err := Open(opts)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	f.b, f.client = b, dial(t, b)
}

// losePower goes on with a new broker, on what the old one had synced.
func (f *fixture) losePower(change ...func(*Options)) {
	f.t.Helper()
	opts := f.b.opts
	f.disk = f.disk.CrashClone(vfs.CrashCloneCfg{})
	opts.fs = f.disk
	must(f.t, f.b.Close())
	for _, c := range change {
		c(&opts)
	}
	f.open(f.t, opts)
}

func (f *fixture) dial() *client { return dial(f.t, f.b) }

// advance moves the test clock, and returns once what fell due is delivered.
func (f *fixture) advance(d time.Duration) {
	f.t.Helper()
	f.test.advance(d)
	must(f.t, f.b.Flush(f.t.Context()))
}

func (f *fixture) messages(topic string) []codec.Record {
	f.t.Helper()
	records, err := f.b.Messages(topic)
	must(f.t, err)
	return records
}

func (f *fixture) wantBodies(topic string, want ...string) {
	f.t.Helper()
	if got := bodies(f.messages(topic)); !slices.Equal(got, want) {
		f.t.Fatalf("%s holds %q, want %q", topic, got, want)
	}
}

func bodies(records []codec.Record) (all []string) {
	for _, r := range records {
		all = append(all, string(r.Body))
	}
	return all
}

// client speaks the protocol from the test's goroutine.
type client struct {
	t      testing.TB
	conn   net.Conn
	in     *bufio.Reader
	opaque int32
	inbox  []*codec.Command // read, and not yet asked for
}

func dial(t testing.TB, b *Broker) *client {
	t.Helper()
	conn, err := b.Dial(t.Context())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &client{t: t, conn: conn, in: bufio.NewReaderSize(conn, 64<<10)}
}

func (c *client) write(cmd *codec.Command) {
	c.t.Helper()
	_, err := c.conn.Write(cmd.Encode())
	must(c.t, err)
}

func (c *client) start(req *codec.Command) (opaque int32) {
	c.t.Helper()
	c.opaque++
	req.Opaque = c.opaque
	c.write(req)
	return c.opaque
}

func (c *client) read() (*codec.Command, error) {
	if c.in.Buffered() == 0 {
		_ = c.conn.SetReadDeadline(time.Now().Add(patience))
	}
	frame, err := remoting.ReadFrame(c.in)
	if err != nil {
		return nil, err
	}
	return codec.Decode(frame)
}

func (c *client) await(wanted func(*codec.Command) bool) *codec.Command {
	c.t.Helper()
	for {
		if i := slices.IndexFunc(c.inbox, wanted); i >= 0 {
			found := c.inbox[i]
			c.inbox = slices.Delete(c.inbox, i, i+1)
			return found
		}
		cmd, err := c.read()
		must(c.t, err)
		c.inbox = append(c.inbox, cmd)
	}
}

func (c *client) reply(opaque int32) *codec.Command {
	c.t.Helper()
	return c.await(func(cmd *codec.Command) bool { return cmd.IsReply() && cmd.Opaque == opaque })
}

// asked returns the broker's next request with that code.
func (c *client) asked(code codec.Code) *codec.Command {
	c.t.Helper()
	return c.await(func(cmd *codec.Command) bool { return !cmd.IsReply() && cmd.Code == code })
}

// drain returns all that the broker has queued for the client so far, unasked or not.
func (c *client) drain() []*codec.Command {
	c.t.Helper()
	c.ok(codec.NewRequest(codec.GetClusterInfo))
	all := c.inbox
	c.inbox = nil
	return all
}

func (c *client) wantSilence() {
	c.t.Helper()
	if got := c.drain(); len(got) > 0 {
		c.t.Fatalf("the broker sent %+v %q, want nothing", got[0].Head, got[0].Remark)
	}
}

func (c *client) ok(req *codec.Command) *codec.Command {
	c.t.Helper()
	return c.want(req, codec.Success, "")
}

// want makes a call whose reply must have a code, and a remark with some text in it.
func (c *client) want(req *codec.Command, code codec.Code, remark string) *codec.Command {
	c.t.Helper()
	return c.check(c.reply(c.start(req)), code, remark)
}

func (c *client) check(reply *codec.Command, code codec.Code, remark string) *codec.Command {
	c.t.Helper()
	if reply.Code != code || !strings.Contains(reply.Remark, remark) {
		c.t.Fatalf("got code %d, %q; want %d, with %q", reply.Code, reply.Remark, code, remark)
	}
	return reply
}

// send sends to queue 0 and returns the log offset. properties alternate names and values.
func (c *client) send(topic, body string, properties ...string) int64 {
	c.t.Helper()
	return c.logOffset(c.ok(newSend(topic, body, properties...).Command()))
}

func (c *client) logOffset(receipt *codec.Command) int64 {
	c.t.Helper()
	id, err := codec.ParseOffsetID(receipt.Fields.Get("msgId"))
	must(c.t, err)
	return id.Offset
}

func (c *client) records(reply *codec.Command) []codec.Record {
	c.t.Helper()
	records, err := codec.ParseRecords(reply.Body)
	must(c.t, err)
	return records
}

func (c *client) createTopic(name string, queues int) {
	c.t.Helper()
	c.ok(topicRequest(name, queues, permReadWrite))
}

func topicRequest(name string, queues, perm int) *codec.Command {
	return codec.NewRequest(codec.CreateTopic,
		pair("topic", name), codec.Int("readQueueNums", queues), codec.Int("writeQueueNums", queues),
		codec.Int("perm", perm))
}

func pairs(namesAndValues ...string) (p codec.Pairs) {
	for item := range slices.Chunk(namesAndValues, 2) {
		p = append(p, pair(item[0], item[1]))
	}
	return p
}

// req returns a request whose fields alternate names and values.
func req(code codec.Code, fields ...string) *codec.Command {
	return codec.NewRequest(code, pairs(fields...)...)
}

func withBody(cmd *codec.Command, body string) *codec.Command {
	cmd.Body = []byte(body)
	return cmd
}

func newSend(topic, body string, properties ...string) *codec.Send {
	return &codec.Send{
		Group: "producers", Topic: topic, Template: compat.TemplateTopic, TemplateQueues: 4, BornTime: 1234,
		Properties: pairs(properties...), Body: []byte(body),
	}
}

// queueRequest is about queue 0, from the group "billing". Later fields override earlier ones.
func queueRequest(code codec.Code, topic string, fields ...string) *codec.Command {
	return req(code, append([]string{"consumerGroup", "billing", "topic", topic, "queueId", "0"}, fields...)...)
}

// pullRequest brings its own filter, and does not wait.
func pullRequest(topic, offset string, fields ...string) *codec.Command {
	return queueRequest(codec.PullMessage, topic, append([]string{
		"queueOffset", offset, "maxMsgNums", "32", "sysFlag", "4", "subscription", "*", "subVersion", "0",
		"suspendTimeoutMillis", "15000",
	}, fields...)...)
}

func consumerHeartbeat(clientID string, subscriptions ...wire.Subscription) *codec.Command {
	for i := range subscriptions {
		subscriptions[i].Version = cmp.Or(subscriptions[i].Version, new(int64(1)))
	}
	list, _ := json.Marshal(subscriptions)
	return withBody(req(codec.Heartbeat), `{"clientID":"`+clientID+`","consumerDataSet":[{"groupName":"billing",`+
		`"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","subscriptionDataSet":`+string(list)+`}]}`)
}

func producerHeartbeat(clientID string) *codec.Command {
	return withBody(req(codec.Heartbeat), `{"clientID":"`+clientID+`","producerDataSet":[{"groupName":"producers"}]}`)
}

func wantPairs(t testing.TB, got codec.Pairs, want ...string) {
	t.Helper()
	for _, p := range pairs(want...) {
		if got.Get(p.Name) != p.Value {
			t.Errorf("%s is %q, want %q, in %q", p.Name, got.Get(p.Name), p.Value, got)
		}
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func realTime(o *Options) { o.Clock, o.wall = delay.SystemClock(), delay.SystemClock() }
