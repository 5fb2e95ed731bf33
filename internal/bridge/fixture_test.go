package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/broker"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/server"
	"github.com/tminus-mq/tminus/internal/wire"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(),
		goleak.IgnoreAnyFunction("github.com/panjf2000/ants/v2.(*goWorker).run.func1"))
}

const (
	orders  = "orders"
	billing = "GID_billing"
)

// cluster is tminus with its embedded broker.
type cluster struct {
	*server.Server
	t      *testing.T
	client *client.Client
	// answer, if set, may reply to a request in the server's place.
	answer atomic.Pointer[func(*codec.Command) *codec.Command]
	// lateAnswer is the same for a reply that has to wait for something.
	lateAnswer atomic.Pointer[func(*codec.Command) func() *codec.Command]
}

func startCluster(t *testing.T, options ...func(*server.Config)) *cluster {
	t.Helper()
	c, cfg := &cluster{t: t}, server.DefaultConfig()
	cfg.Listen, cfg.Admin, cfg.DataDir, cfg.Logger = "127.0.0.1:0", "", t.TempDir(), slog.New(slog.DiscardHandler)
	cfg.Intercept = func(req *codec.Command) gateway.Interception {
		if answer := c.answer.Load(); answer != nil {
			if reply := (*answer)(req); reply != nil {
				return func(context.Context) (*codec.Command, bool) { return reply, false }
			}
		}
		if answer := c.lateAnswer.Load(); answer != nil {
			if reply := (*answer)(req); reply != nil {
				return func(context.Context) (*codec.Command, bool) { return reply(), false }
			}
		}
		return nil
	}
	for _, option := range options {
		option(&cfg)
	}
	var err error
	c.Server, err = server.Start(t.Context(), cfg)
	must(t, err)
	c.client = client.New(c.endpoint(), client.Options{})
	t.Cleanup(func() {
		c.client.Close()
		must(t, c.Close())
	})
	return c
}

func (c *cluster) endpoint() client.Endpoint {
	return client.Endpoint{NameServers: []string{c.Addr()}}
}

func (c *cluster) intercept(answer func(*codec.Command) *codec.Command) { c.answer.Store(&answer) }
func (c *cluster) relent()                                              { c.answer.Store(nil) }

func (c *cluster) interceptLate(answer func(*codec.Command) func() *codec.Command) {
	c.lateAnswer.Store(&answer)
}

func (c *cluster) call(req *codec.Command) *codec.Command {
	c.t.Helper()
	reply, err := c.client.CallAddr(c.t.Context(), c.Addr(), req)
	must(c.t, err)
	if reply.Code != codec.Success {
		c.t.Fatalf("request %d got %d: %s", req.Code, reply.Code, reply.Remark)
	}
	return reply
}

func (c *cluster) create(topic string, queues int) {
	c.t.Helper()
	c.call(codec.NewRequest(codec.CreateTopic, pair("topic", topic), codec.Int("readQueueNums", queues),
		codec.Int("writeQueueNums", queues),
		codec.Int("perm", readWrite), pair("topicFilterType", "SINGLE_TAG"), pair("order", "false")))
}

var serial atomic.Int64

// newOrder returns a send whose body, id and born time no other has.
func newOrder(topic string, queue int, properties ...codec.Pair) codec.Send {
	n := serial.Add(1)
	id := fmt.Sprint("order-", n)
	return codec.Send{
		Group: "GID_shop", Topic: topic, Template: "TBW102", TemplateQueues: 4, Queue: int32(queue),
		BornTime: 1_700_000_000_000 + n, Body: []byte(id),
		Properties: append(codec.Pairs{pair(codec.PropertyUniqueKey, id), pair(codec.PropertyTags, "paid")},
			properties...),
	}
}

func (c *cluster) send(sends ...codec.Send) {
	c.t.Helper()
	for _, s := range sends {
		c.call(s.Command())
	}
}

// fill adds n messages to each of the queues.
func (c *cluster) fill(n int, queues ...int) {
	c.t.Helper()
	for _, queue := range queues {
		batch := newOrder(orders, queue)
		batch.Batch, batch.Properties, batch.Body = true, nil, nil
		for range n {
			s := newOrder(orders, queue)
			batch.Body = (&codec.BatchEntry{Body: s.Body, Properties: s.Properties}).Append(batch.Body)
		}
		c.send(batch)
	}
}

func (c *cluster) commit(group string, queue int, offset int64) {
	c.t.Helper()
	c.call(wire.AboutQueue(codec.UpdateConsumerOffset, Queue{Topic: orders, Broker: broker.Name, ID: int32(queue)},
		pair("consumerGroup", group), codec.Int("commitOffset", offset)))
}

// join makes the cluster's client a consumer of a group.
func (c *cluster) join(group string) {
	c.t.Helper()
	heartbeat := codec.NewRequest(codec.Heartbeat)
	heartbeat.Body = fmt.Appendf(nil,
		`{"clientID":"10.0.0.7@billing","consumerDataSet":[{"groupName":%q,"messageModel":"CLUSTERING"}]}`, group)
	c.call(heartbeat)
}

// committed returns the billing group's offset in queue 0.
func (c *cluster) committed() int64 {
	c.t.Helper()
	offset, err := c.call(wire.AboutQueue(codec.QueryConsumerOffset, Queue{Topic: orders, Broker: broker.Name, ID: 0},
		pair("consumerGroup", billing))).Fields.Int64("offset")
	must(c.t, err)
	return offset
}

// records reads the broker's store, and so does not depend on how the bridge reads.
func (c *cluster) records(topic string, queue int) []codec.Record {
	c.t.Helper()
	all, err := c.Broker.Messages(topic)
	must(c.t, err)
	return slices.DeleteFunc(all, func(r codec.Record) bool { return int(r.Queue) != queue })
}

func (c *cluster) bodies(topic string, queue int) (bodies []string) {
	c.t.Helper()
	for _, r := range c.records(topic, queue) {
		bodies = append(bodies, string(r.Body))
	}
	return bodies
}

func (c *cluster) await(topic string, queue, n int) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%d messages in queue %d of %s", n, queue, topic),
		func() bool { return len(c.records(topic, queue)) >= n })
}

// resend returns a record as a client would send it again.
func resend(r codec.Record) codec.Send {
	return codec.Send{
		Group: "GID_shop", Topic: r.Topic, Template: "TBW102", TemplateQueues: 1, Queue: r.Queue, SysFlag: r.SysFlag,
		Flag:     r.Flag,
		BornTime: r.BornTime, ReconsumeTimes: r.ReconsumeTimes, Properties: slices.Clone(r.Properties), Body: r.Body,
	}
}

// pairOfClusters returns a source whose topic has that many queues, an empty target, and a bridge between them.
func pairOfClusters(t *testing.T, queues int) (source, target *cluster, cfg Config) {
	t.Helper()
	source, target = startCluster(t), startCluster(t)
	source.create(orders, queues)
	return source, target, between(source, target)
}

func between(source, target *cluster) Config {
	cfg := DefaultConfig()
	cfg.From, cfg.To, cfg.Dir = source.endpoint(), target.endpoint(), source.t.TempDir()
	cfg.Topics, cfg.Groups = []Rename{{From: orders}}, []Rename{{From: billing}}
	cfg.Logger = slog.New(slog.NewTextHandler(source.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	return cfg
}

// catchUp runs the bridge until it has, and returns its last status.
func catchUp(t *testing.T, cfg Config) (last Status) {
	t.Helper()
	must(t, Run(t.Context(), cfg, RunOptions{Once: true, Progress: func(s Status) { last = s }}))
	return last
}

// running is a bridge in the background.
type running struct {
	t      *testing.T
	status atomic.Pointer[Status]
	stop   func()
}

func start(t *testing.T, cfg Config, opts RunOptions) *running {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	r, done := &running{t: t}, make(chan error, 1)
	opts.Progress = func(s Status) { r.status.Store(&s) }
	go func() { done <- Run(ctx, cfg, opts) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(r.stop)
	eventually(t, "the run to start", func() bool { return r.status.Load() != nil || len(done) > 0 })
	if len(done) > 0 {
		r.stop()
	}
	return r
}

func (r *running) await(what string, wanted func(Status) bool) {
	r.t.Helper()
	eventually(r.t, what, func() bool { return wanted(*r.status.Load()) })
}

// verify returns the findings' sum.
func verify(t *testing.T, cfg Config) (sum Finding) {
	t.Helper()
	verdict, err := Verify(t.Context(), cfg, VerifyOptions{})
	must(t, err)
	for _, f := range verdict.Findings {
		sum.TakenOver += f.TakenOver
		sum.Pending += f.Pending
		sum.Intact, sum.Missing, sum.Altered, sum.Repeated = sum.Intact+f.Intact, sum.Missing+f.Missing, sum.Altered+
			f.Altered, sum.Repeated+f.Repeated
		sum.Expired, sum.Refused, sum.Echoes, sum.Aged = sum.Expired+f.Expired, sum.Refused+f.Refused, sum.Echoes+
			f.Echoes, sum.Aged+f.Aged
		sum.Unconsumed += f.Unconsumed
		sum.Unconfirmed += f.Unconfirmed
		sum.Reordered, sum.Examples = sum.Reordered+f.Reordered, append(sum.Examples, f.Examples...)
	}
	return sum
}

func expectFinding(t *testing.T, cfg Config, want Finding, examples ...string) {
	t.Helper()
	got := verify(t, cfg)
	for _, example := range examples {
		if !strings.Contains(strings.Join(got.Examples, "\n"), example) {
			t.Errorf("no example has %q: %q", example, got.Examples)
		}
	}
	if got.Examples = nil; fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("verify found\n%+v, want\n%+v", got, want)
	}
}

// snapshot returns what puts the checkpoint back as it is now.
func snapshot(t *testing.T, cfg Config) (restore func()) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(cfg.Dir, checkpointFile))
	must(t, err)
	return func() { must(t, store(cfg.Dir, data)) }
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func same[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %d, %.400v; want %d, %.400v", what, len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withoutOffset makes the cluster answer for a group as a broker does once a queue is old.
func (c *cluster) withoutOffset(group string) {
	c.intercept(func(req *codec.Command) *codec.Command {
		if req.Code == codec.QueryConsumerOffset && req.Fields.Get("consumerGroup") == group {
			return req.Reply(codec.QueryNotFound, "not found")
		}
		return nil
	})
}

// revert leaves queue 0 its first messages, as a restart from a snapshot does, and lets producers add more.
func (c *cluster) revert(kept, more int) {
	c.t.Helper()
	records := c.records(orders, 0)[:kept]
	c.call(codec.NewRequest(codec.DeleteTopic, pair("topic", orders)))
	c.create(orders, 1)
	for _, r := range records {
		c.send(resend(r))
	}
	for range more {
		c.send(newOrder(orders, 0))
	}
}

func keepingLittle(c *server.Config) { c.Broker.RetainBytes = 1 << 20 }

// logOf returns what a step logs.
func logOf(cfg Config, step func(Config)) string {
	var log strings.Builder
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	step(cfg)
	return log.String()
}

func pair(name, value string) codec.Pair { return codec.Pair{Name: name, Value: value} }
