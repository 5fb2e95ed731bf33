package conformance

import (
	"bytes"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/remoting"
)

func TestMain(m *testing.M) {
	rlog.SetLogLevel("fatal")
	os.Exit(m.Run())
}

// ample is the patience of a test in which everything that is waited for happens.
const ample = time.Minute

func startServer(t *testing.T) *tminustest.Server {
	t.Helper()
	return tminustest.Start(t, tminustest.WithLevels("3s 4s"), tminustest.WithTransactionCheckInterval(time.Second))
}

// A fault is how a relay departs from the server behind it. Its functions may edit what they are given.
type fault struct {
	// request returns an answer to give in the server's place, or lost, or nil.
	request func(req *codec.Command, frame codec.Frame) *codec.Command
	reply   func(req, reply *codec.Command)
	// push reports whether a request of the server's reaches the client.
	push func(req *codec.Command) bool
	// fromStart applies it to the set-up too.
	fromStart bool
}

var lost = new(codec.Command)

// serve hands each connection to handle until the test ends, and returns the address.
func serve(t *testing.T, handle func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer func() { _ = conn.Close() }()
			serving.Go(func() { handle(conn) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

func hangUp(conn net.Conn) { _ = conn.Close() }

// startRelay returns an address that is the server's, but for the fault.
func startRelay(t *testing.T, server string, f fault) string {
	t.Helper()
	var armed atomic.Bool
	armed.Store(f.fromStart)
	return serve(t, func(client net.Conn) {
		upstream, err := net.Dial("tcp", server)
		if err != nil {
			t.Error(err)
			return
		}
		var requests sync.Map // by opaque
		var back sync.WaitGroup
		defer back.Wait()
		back.Go(func() {
			pump(upstream, client, func(c *codec.Command, _ codec.Frame) bool {
				if !c.IsReply() {
					return f.push == nil || !armed.Load() || f.push(c)
				}
				found, _ := requests.Load(c.Opaque)
				req := found.(*codec.Command)
				if route, err := codec.ParseRoute(c.Body); req.Code == codec.GetRoute && err == nil {
					c.Body, _ = route.Rewrite(route.QuotedIDs,
						func(string, int64) (string, error) { return client.LocalAddr().String(), nil })
				}
				if f.reply != nil && armed.Load() {
					f.reply(req, c)
				}
				return true
			})
		})
		pump(client, upstream, func(req *codec.Command, frame codec.Frame) bool {
			requests.Store(req.Opaque, req)
			if req.Code == codec.GetBrokerConfig { // the set-up's last
				armed.Store(true)
			}
			if f.request == nil || !armed.Load() {
				return true
			}
			answer := f.request(req, frame)
			if answer != nil && answer != lost && !req.IsOneWay() {
				_, _ = client.Write(answer.Encode()) // if it has gone, the next read says so
			}
			return answer == nil
		})
	})
}

// pump copies the commands that pass, until either end closes, and then closes both.
func pump(from, to net.Conn, passes func(*codec.Command, codec.Frame) bool) {
	for {
		frame, err := remoting.ReadFrame(from)
		var c *codec.Command
		if err == nil {
			c, err = codec.Decode(frame)
		}
		if err == nil && passes(c, frame) {
			_, err = to.Write(c.Encode())
		}
		if err != nil {
			_ = errors.Join(from.Close(), to.Close())
			return
		}
	}
}

func onRequests(edit func(*codec.Command)) fault {
	return fault{request: func(req *codec.Command, _ codec.Frame) *codec.Command {
		edit(req)
		return nil
	}}
}

// answering gives that code to the requests that match, and keeps them from the server.
func answering(code codec.Code, matches func(*codec.Command) bool) fault {
	return fault{request: func(req *codec.Command, _ codec.Frame) *codec.Command {
		if matches(req) {
			return req.Reply(code, "broken")
		}
		return nil
	}}
}

func losing(matches func(*codec.Command) bool) fault {
	return fault{request: func(req *codec.Command, _ codec.Frame) *codec.Command {
		if matches(req) {
			return lost
		}
		return nil
	}}
}

func is(code codec.Code) func(*codec.Command) bool {
	return func(req *codec.Command) bool { return req.Code == code }
}

func isSend(req *codec.Command) bool { return req.Code.IsSend() }

func onReplies(matches func(*codec.Command) bool, edit func(*codec.Command)) fault {
	return fault{reply: func(req, reply *codec.Command) {
		if matches(req) {
			edit(reply)
		}
	}}
}

func setting(name, value string) func(*codec.Command) {
	return func(c *codec.Command) { c.Fields.Set(name, value) }
}

// replacing edits both the body and the fields.
func replacing(old, replacement string) func(*codec.Command) {
	return func(c *codec.Command) {
		c.Body = bytes.ReplaceAll(c.Body, []byte(old), []byte(replacement))
		for i, f := range c.Fields {
			c.Fields[i].Value = string(bytes.ReplaceAll([]byte(f.Value), []byte(old), []byte(replacement)))
		}
	}
}

func onSends(edit func(*codec.Send)) fault {
	return onRequests(func(req *codec.Command) {
		if send, err := codec.ParseSend(req); req.Code.IsSend() && err == nil {
			edit(&send)
			edited := send.Command()
			req.Code, req.Fields, req.Body = edited.Code, edited.Fields, edited.Body
		}
	})
}

func onRecords(edit func(*codec.Record)) fault {
	return onReplies(is(codec.PullMessage), func(reply *codec.Command) {
		reply.Body = codec.EditRecords(reply.Body, edit)
	})
}

func onCheckBacks(edit func(*codec.Record)) fault {
	return fault{push: func(req *codec.Command) bool {
		req.Body = codec.EditRecords(req.Body, edit)
		return true
	}}
}

// ignoring hides a property from the server, which stores it as any other.
func ignoring(property string) fault {
	hidden := "~" + property[1:]
	f := onRequests(replacing(property+"\x01", hidden+"\x01"))
	f.reply = onReplies(is(codec.PullMessage), replacing(hidden+"\x01", property+"\x01")).reply
	return f
}
