package server_test

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/remoting"
)

// fake is a server that answers as a test tells it to, and keeps the bytes that it got.
// What real servers do is the integration suite's business; this is for what they
// cannot be made to do on cue.
type fake struct {
	t    *testing.T
	addr string

	mu       sync.Mutex
	listener net.Listener
	conns    []net.Conn
	frames   []codec.Frame
	handlers map[codec.Code]func(*codec.Command) *codec.Command // a nil reply is silence
	workers  sync.WaitGroup
}

func newFake(t *testing.T) *fake {
	f := &fake{t: t, addr: "127.0.0.1:0", handlers: map[codec.Code]func(*codec.Command) *codec.Command{}}
	f.start()
	t.Cleanup(f.stop)
	return f
}

func (f *fake) start() {
	l, err := net.Listen("tcp", f.addr)
	must(f.t, err)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.listener = l; f.addr == "127.0.0.1:0" {
		f.addr = l.Addr().String()
	}
	f.workers.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			f.mu.Lock()
			if f.conns = append(f.conns, conn); f.listener == nil {
				_ = conn.Close()
			}
			f.mu.Unlock()
			f.workers.Go(func() { f.serve(conn) })
		}
	})
}

func (f *fake) stop() {
	f.mu.Lock()
	if f.listener != nil {
		_ = f.listener.Close()
	}
	for _, conn := range f.conns {
		_ = conn.Close()
	}
	f.listener, f.conns = nil, nil
	f.mu.Unlock()
	f.workers.Wait()
}

func (f *fake) serve(conn net.Conn) {
	for {
		frame, err := remoting.ReadFrame(conn)
		if err != nil {
			return
		}
		req, err := codec.Decode(frame)
		if err != nil {
			f.t.Errorf("the upstream got %q: %v", frame, err)
			return
		}
		f.mu.Lock()
		f.frames = append(f.frames, frame)
		handler := f.handlers[req.Code]
		f.mu.Unlock()
		reply := req.Reply(codec.Success, "")
		if handler != nil {
			reply = handler(req)
		}
		if reply != nil && !req.IsOneWay() && !req.IsReply() {
			_, _ = conn.Write(reply.Encode())
		}
	}
}

func (f *fake) on(code codec.Code, handler func(*codec.Command) *codec.Command) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handlers[code] = handler
}

func (f *fake) answer(code codec.Code, body string) {
	f.on(code, func(req *codec.Command) *codec.Command { return withBody(req.Reply(codec.Success, ""), []byte(body)) })
}

// push makes a request on the newest connection.
func (f *fake) push(req *codec.Command) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.conns[len(f.conns)-1].Write(req.Encode())
	must(f.t, err)
}

func (f *fake) got(codes ...codec.Code) []codec.Frame {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.frames), func(frame codec.Frame) bool {
		h, _ := frame.Head()
		return !slices.Contains(codes, h.Code)
	})
}

// fakeBroker stores sends, unless refuse says otherwise.
type fakeBroker struct {
	*fake
	name   string
	stored []codec.Send // batches are taken apart
	refuse func(codec.Send) codec.Code
}

func newFakeBroker(t *testing.T, name string) *fakeBroker {
	b := &fakeBroker{fake: newFake(t), name: name}
	b.configure(0, "messageDelayLevel=1s 1m 1h\nautoCreateTopicEnable=true\n")
	for _, code := range []codec.Code{codec.SendMessage, codec.SendMessageV2, codec.SendBatch} {
		b.on(code, b.store)
	}
	return b
}

// configure sets the settings that it reports, and how often they were updated since its start.
func (b *fakeBroker) configure(updates int, settings string) {
	version := codec.Pair{Name: "version", Value: fmt.Sprintf(`{"counter":%d,"timestamp":1}`, updates)}
	b.on(codec.GetBrokerConfig, func(req *codec.Command) *codec.Command {
		return withBody(req.Reply(codec.Success, "", version), []byte(settings))
	})
}

func (b *fakeBroker) store(req *codec.Command) *codec.Command {
	send, _ := codec.ParseSend(req)
	sends := []codec.Send{send}
	if send.Batch {
		sends = nil
		for rest := send.Body; len(rest) > 0; {
			var e codec.BatchEntry
			e, rest, _ = codec.NextBatchEntry(rest)
			one := send
			one.Body, one.Properties = e.Body, e.Properties
			sends = append(sends, one)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, one := range sends {
		if b.refuse != nil && b.refuse(one) != codec.Success {
			return req.Reply(b.refuse(one), "refused "+string(one.Body))
		}
	}
	if send.Queue >= 4 {
		return req.Reply(codec.SystemError,
			fmt.Sprintf("request queueId[%d] is illegal, TopicConfig [readQueueNums=4, writeQueueNums=4]", send.Queue))
	}
	b.stored = append(b.stored, sends...)
	return req.Reply(codec.Success, "",
		codec.Pair{Name: "msgId", Value: codec.OffsetID{Host: netip.MustParseAddrPort(b.addr), Offset: 7}.String()})
}

func (b *fakeBroker) setRefuse(refuse func(codec.Send) codec.Code) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refuse = refuse
}

func (b *fakeBroker) sends() []codec.Send {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.stored)
}

func (b *fakeBroker) bodies() (bodies []string) {
	for _, send := range b.sends() {
		bodies = append(bodies, string(send.Body))
	}
	return bodies
}

// register makes f a name server that knows these brokers, each with the topic "orders".
func (f *fake) register(brokers ...*fakeBroker) {
	var route codec.Route
	for _, b := range brokers {
		route.Brokers = append(route.Brokers,
			codec.Broker{Name: b.name, Cluster: "c", Addrs: map[int64]string{0: b.addr}})
		route.Queues = append(route.Queues, codec.Queues{Broker: b.name, Perm: 6, Read: 4, Write: 4})
	}
	f.answer(codec.GetClusterInfo, string(route.EncodeCluster()))
	f.on(codec.GetRoute, func(req *codec.Command) *codec.Command {
		if topic := req.Fields.Get("topic"); topic != "orders" && topic != "TBW102" || len(brokers) == 0 {
			return req.Reply(codec.TopicNotExist, "no route")
		}
		return withBody(req.Reply(codec.Success, ""), route.Encode())
	})
}

func withBody(c *codec.Command, body []byte) *codec.Command {
	c.Body = body
	return c
}
