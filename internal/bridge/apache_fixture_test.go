package bridge

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/server"
	"github.com/tminus-mq/tminus/internal/wire"
)

// apache makes a cluster answer for its delays as Apache's broker does. Its clock moves, and its
// delays fire, only when a test says so. integration/setups has the same against real brokers.
type apache struct {
	*cluster

	mu        sync.Mutex
	now       int64
	logOffset int64
	queues    map[Queue][]codec.Record // without a broker's name
	delivered map[int]int64            // by level
	// timerBehind is in seconds, and unqueued in records.
	timerBehind, unqueued int64
	updates               int
	config                string
	undeclared            bool
}

const apacheLevels = "1s 1h 2h"

// apachePair returns a source with two queues and a group that has run, a target, and a bridge that has begun.
func apachePair(t *testing.T) (*apache, *cluster, Config) {
	t.Helper()
	a := &apache{
		cluster: startCluster(t), now: time.Now().Unix() * 1000,
		queues: map[Queue][]codec.Record{}, delivered: map[int]int64{},
	}
	a.create(orders, 2)
	a.create("%RETRY%"+billing, 1)
	target := startCluster(t, withAdmin)
	cfg := between(a.cluster, target)
	cfg.From.Dial = a.listen()
	cfg.Topics[0].To = "purchases"
	catchUp(t, cfg)
	return a, target, cfg
}

// listen returns a way to the cluster on which [apache.answer] has the first word.
func (a *apache) listen() client.Dialer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(a.t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { a.serve(conn) })
		}
	})
	a.t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return func(ctx context.Context, _ string) (net.Conn, error) {
		return client.DialTCP(ctx, listener.Addr().String())
	}
}

func (a *apache) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	for {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
		if _, err := io.ReadFull(conn, frame[4:]); err != nil {
			return
		}
		req, err := codec.Decode(frame)
		if err != nil {
			return
		}
		reply := a.answer(req)
		if reply == nil {
			if reply, err = a.client.CallAddr(a.t.Context(), a.Addr(), req); err != nil {
				return
			}
			reply.Opaque = req.Opaque
		}
		if _, err := conn.Write(reply.Encode()); err != nil {
			return
		}
	}
}

func withAdmin(c *server.Config) {
	c.Admin = "127.0.0.1:0"
	c.TestClock = true
}

func (c *cluster) admin() adminapi.Client { return adminapi.Client{Base: "http://" + c.AdminAddr()} }

func (a *apache) set(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

func (a *apache) answer(req *codec.Command) *codec.Command {
	a.mu.Lock()
	defer a.mu.Unlock()
	id, _ := req.Fields.Int32("queueId")
	q := Queue{Topic: req.Fields.Get("topic"), ID: id}
	records := a.queues[q]
	reply := req.Reply(codec.Success, "")
	switch {
	case req.Code == wire.GetDelayOffsets:
		var items []string
		for level, offset := range a.delivered {
			items = append(items, fmt.Sprint(level, ":", offset))
		}
		reply.Body = []byte(`{"offsetTable":{` + strings.Join(items, ",") + `}}`)
	case req.Code == wire.GetRuntimeInfo:
		reply.Body = fmt.Appendf(nil, `{"table":{"bootTimestamp":"%d","timerReadBehind":"%d","timerOffsetBehind":"%d",`+
			`"runtime":"[ 0 days, 0 hours, 1 minutes, 5 seconds ]"}}`, a.now-65_000, a.timerBehind, a.unqueued)
	case req.Code == codec.GetBrokerConfig:
		reply.Body = []byte("messageDelayLevel=" + apacheLevels + "\ntimerPrecisionMs=1000\n" + a.config)
		reply.Fields.Set("version", fmt.Sprintf(`{"counter":%d}`, a.updates))
	case req.Code == codec.ViewMessage:
		return req.Reply(codec.SystemError, "can not find message by the offset")
	case q.Topic != levelsTopic && q.Topic != wheelTopic:
		return nil
	case req.Code == codec.CreateTopic:
		a.undeclared = false
	case req.Code == wire.GetMinOffset:
		reply.Fields.Set("offset", "0")
	case req.Code == codec.GetMaxOffset:
		reply.Fields = codec.Pairs{codec.Int("offset", len(records))}
	case a.undeclared && q.Topic == levelsTopic:
		return req.Reply(codec.TopicNotExist, "topic not exist")
	default:
		offset, _ := req.Fields.Int64("queueOffset")
		next := min(int(offset)+wire.MaxPullMessages, len(records))
		for _, r := range records[offset:next] {
			reply.Body = r.Append(reply.Body)
		}
		reply.Fields = codec.Pairs{codec.Int("nextBeginOffset", next), codec.Int("maxOffset", len(records))}
	}
	return reply
}

func (a *apache) keep(q Queue, s codec.Send, more ...codec.Pair) codec.Record {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.logOffset += 200
	r := codec.Record{
		Topic: q.Topic, Queue: q.ID, QueueOffset: int64(len(a.queues[q])), LogOffset: a.logOffset, StoreTime: a.now,
		StoreHost: netip.MustParseAddrPort("192.0.2.1:10911"), BornTime: s.BornTime, ReconsumeTimes: s.ReconsumeTimes,
		Body: s.Body, Properties: slices.Concat(s.Properties, more),
	}
	r.Properties.Set(codec.PropertyRealTopic, s.Topic)
	r.Properties.Set(codec.PropertyRealQueue, fmt.Sprint(s.Queue))
	a.queues[q] = append(a.queues[q], r)
	return r
}

// atLevel keeps a send at a level. The record lacks DELAY, since tminus would hold it again when it is fired.
func (a *apache) atLevel(level int, s codec.Send) codec.Record {
	return a.keep(Queue{Topic: levelsTopic, ID: int32(level - 1)}, s)
}

// inWheel keeps a send, or a recall, in the slot that ends after wait.
func (a *apache) inWheel(wait time.Duration, s codec.Send, more ...codec.Pair) codec.Record {
	return a.keep(Queue{Topic: wheelTopic}, s, append(more, codec.Int(propertySlot, a.now+wait.Milliseconds()-1000))...)
}

func (a *apache) recall(wait time.Duration, key string) {
	a.inWheel(wait, newOrder(orders, 0), pair(propertyRecalls, key))
}

// fire delivers records. Those of a level must be its next.
func (a *apache) fire(records ...codec.Record) {
	a.t.Helper()
	for _, r := range records {
		s := resend(r)
		s.Topic = r.Properties.Get(codec.PropertyRealTopic)
		s.Queue, _ = r.Properties.Int32(codec.PropertyRealQueue)
		a.send(s)
		if r.Topic == levelsTopic {
			a.set(func() { a.delivered[int(r.Queue)+1]++ })
		}
	}
}

// finish runs that step, with the target's admin address.
func finish(t *testing.T, cfg Config, target *cluster, opts DelayOptions) Finished {
	t.Helper()
	done, err := Finish(t.Context(), cfg,
		FinishOptions{Admin: target.admin(), Verify: VerifyOptions{DelayOptions: opts}})
	must(t, err)
	for _, f := range done.Findings {
		if f.Lost() {
			t.Errorf("finish found %+v", f)
		}
	}
	return done
}

// held returns the due times of what the cluster holds, by body.
func (c *cluster) held() map[string][]int64 {
	c.t.Helper()
	all := map[string][]int64{}
	must(c.t, c.admin().Export(c.t.Context(), adminapi.Filter{}, func(line []byte) error {
		e, err := adminapi.ParseEntry(line)
		all[string(e.Body)] = append(all[string(e.Body)], int64(e.Due))
		return err
	}))
	return all
}

func (c *cluster) advance(by time.Duration) {
	c.t.Helper()
	_, err := c.Advance(c.t.Context(), by)
	must(c.t, err)
}
