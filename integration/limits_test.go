//go:build integration

package integration_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const (
	// memoryBound holds with the default limits, whatever peers do.
	memoryBound = 256_000_000
	// promptly is far longer than a reply takes on a busy machine, and far shorter than any default time-out.
	promptly = 15 * time.Second
)

// A bystander is a well-behaved client of a tminus that others are straining.
type bystander struct {
	tminus *rig.Tminus
	dial   func(*testing.T) *rig.Conn
	topic  string
}

func embeddedBystander(t *testing.T, flags ...string) bystander {
	t.Helper()
	tminus := rig.StartEmbedded(t, flags...)
	dial := func(t *testing.T) *rig.Conn { return rig.Dial(t, string(tminus.Endpoint)) }
	return bystander{tminus, dial, tminus.Endpoint.NewTopic(t, "orders").Name}
}

// served makes a plain and a delayed send.
func (b bystander) served(conn *rig.Conn) error {
	for _, send := range []*codec.Send{rig.NewSend(b.topic, 0, "plain"), sendInAnHour(b.topic, "delayed")} {
		reply, err := conn.Try(send.Command(), promptly)
		if err != nil {
			return err
		}
		if reply.Code != codec.Success {
			return fmt.Errorf("code %d: %s", reply.Code, reply.Remark)
		}
	}
	return nil
}

// outlasts runs strain. An old connection must be served throughout, and a new
// one while strain's are still open; and memory must stay within its bound.
func (b bystander) outlasts(t *testing.T, strain func()) {
	t.Helper()
	old := b.dial(t)
	must(t, b.served(old))

	var sending sync.WaitGroup
	done := make(chan struct{})
	sending.Go(func() {
		for {
			if err := b.served(old); err != nil {
				t.Errorf("another client was not served: %v", err)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	defer sending.Wait()
	defer close(done)

	strain()
	if err := b.served(b.dial(t)); err != nil {
		t.Errorf("a new client was not served: %v", err)
	}
	peak := b.tminus.Usage(t).Peak
	t.Logf("resident memory peaked at %d MB", peak/1e6)
	if peak >= memoryBound {
		t.Errorf("resident memory passed %d MB", int(memoryBound/1e6))
	}
}

// pourFrom opens n connections, and writes data that many times on each. It
// stops early where tminus hangs up or stops reading, and leaves the rest open.
func pourFrom(t *testing.T, dial func(*testing.T) *rig.Conn, n, times int, data []byte) {
	t.Helper()
	var pouring sync.WaitGroup
	for range n {
		conn := dial(t)
		pouring.Go(func() {
			for range times {
				if conn.Pour(data, promptly) != nil {
					return
				}
			}
		})
	}
	pouring.Wait()
}

// frameStart returns a frame's two lengths, and then rest.
func frameStart(frameLength, headerLength int, rest string) []byte {
	lengths := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(frameLength)),
		uint32(headerLength))
	return append(lengths, rest...)
}

func jsonFrame(header, body string) []byte {
	return frameStart(4+len(header)+len(body), len(header), header+body)
}

func sendOfSize(topic string, bodySize int) *codec.Send {
	send := rig.NewSend(topic, 1, "large")
	send.Body = make([]byte, bodySize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(send.Body) // it cannot fail
	return send
}

func TestWhatIsNoFrameIsHungUpOn(t *testing.T) {
	b := embeddedBystander(t)
	b.outlasts(t, func() {
		for name, input := range map[string][]byte{
			"a frame just over the limit": frameStart(codec.MaxFrameSize+1, 2, "{}"),
			"a frame of 2 GiB":            frameStart(1<<31-1, 2, "{}"),
			"a negative length":           frameStart(-1, 2, "{}"),
			"a header longer than it":     frameStart(6, 1000, "{}"),
			"a header cut short":          jsonFrame(`{"code":310,"extFields":{"b":"ord`, ""),
			"a binary header cut short":   frameStart(7, 1<<24|3, "\x01\x36\x00"),
			"an unknown header encoding":  frameStart(6, 7<<24|2, "{}"),
			"zeros":                       make([]byte, 4096),
			"noise":                       sendOfSize("", 1<<20).Body,
			"HTTP with no version":        []byte("GET /\r\nHost: localhost\r\n\r\n"),
			"Redis":                       []byte("*1\r\n$4\r\nPING\r\n"),
			"SSH":                         []byte("SSH-2.0-example\r\n"),
			"TLS, which is not set up":    []byte("\x16\x03\x01\x00\x05\x01\x00\x00\x01\x00"),
		} {
			t.Run(name, func(t *testing.T) {
				conn := b.dial(t)
				_ = conn.Pour(input, promptly) // the hang-up may come first
				conn.AwaitHangUp(t, promptly)
			})
		}
	})
}

func TestATruncatedSendIsNotStored(t *testing.T) {
	b := embeddedBystander(t, "--frame-timeout", "2s")
	topic := b.tminus.Endpoint.NewTopic(t, "cut").Name
	frame := rig.NewSend(topic, 0, "cut").Command().Encode()
	b.outlasts(t, func() {
		for cut := 1; cut < len(frame); cut++ {
			conn := b.dial(t)
			must(t, conn.Pour(frame[:cut], promptly))
			conn.HangUp()
		}
		stalled := b.dial(t)
		must(t, stalled.Pour(frame[:len(frame)-1], promptly))
		stalled.AwaitHangUp(t, promptly)
	})
	if stored := b.tminus.Endpoint.Read(t, topic); len(stored) > 0 {
		t.Errorf("%d messages were stored", len(stored))
	}
}

func TestDeepNestingIsSurvived(t *testing.T) {
	const depth = 2_000_000
	arrays := strings.Repeat("[", depth) + strings.Repeat("]", depth)
	objects := strings.Repeat(`{"a":`, depth) + "0" + strings.Repeat("}", depth)
	filter := strings.Repeat("(", depth) + "a = 1" + strings.Repeat(")", depth)
	inputs := map[string][]byte{
		"arrays in a field":     jsonFrame(`{"code":310,"extFields":{"b":`+arrays+`}}`, "x"),
		"objects in a header":   jsonFrame(`{"code":105,"unknown":`+objects+`}`, ""),
		"arrays in a heartbeat": jsonFrame(`{"code":34}`, `{"clientID":"deep","consumerDataSet":`+arrays+`}`),
		"objects in a lock":     jsonFrame(`{"code":41}`, `{"consumerGroup":"GID_deep","mqSet":[`+objects+`]}`),
		"parentheses in filters": jsonFrame(`{"code":46}`,
			`{"group":"GID_deep","subscriptionData":{"topic":"orders","expressionType":"SQL92","subString":"`+filter+
				`"}}`),
	}
	// Renaming makes the proxy read bodies that it would otherwise only pass on.
	for _, namespace := range []string{"keep", "add=" + instanceID} {
		t.Run(namespace, func(t *testing.T) {
			b := embeddedBystander(t, "--namespace", namespace)
			b.outlasts(t, func() {
				for name, input := range inputs {
					conn := b.dial(t)
					_ = conn.Pour(input, promptly) // a hang-up is one of the right answers
					_, err := conn.Try(codec.NewRequest(codec.GetMaxOffset), promptly)
					if errors.Is(err, os.ErrDeadlineExceeded) {
						t.Errorf("after %s, the connection is neither served nor closed", name)
					}
				}
			})
		})
	}
}

func TestABrokerThatNeverReads(t *testing.T) {
	const topic = "orders"
	route := codec.Route{
		Brokers: []codec.Broker{
			{Name: "deaf", Cluster: rig.ClusterName, Addrs: map[int64]string{codec.MasterID: rig.StartMock(t, nil)}},
			{
				Name: "healthy", Cluster: rig.ClusterName,
				Addrs: map[int64]string{codec.MasterID: rig.StartMock(t, agreeToAll)},
			},
		},
	}
	for _, broker := range route.Brokers {
		route.Queues = append(route.Queues,
			codec.Queues{Broker: broker.Name, Perm: codec.PermRead | codec.PermWrite, Read: 4, Write: 4})
	}
	tminus := rig.StartTminus(t, "--upstream", rig.StartMock(t, func(req *codec.Command) *codec.Command {
		reply := req.Reply(codec.Success, "")
		if reply.Body = route.Encode(); req.Code == codec.GetClusterInfo {
			reply.Body = route.EncodeCluster()
		}
		return reply
	}))
	dialling := func(broker string) func(*testing.T) *rig.Conn {
		addr := tminus.Endpoint.BrokerAddr(t, broker, codec.MasterID)
		return func(t *testing.T) *rig.Conn { return rig.Dial(t, addr) }
	}

	bystander{tminus, dialling("healthy"), topic}.outlasts(t, func() {
		// 20 clients send it 50 MiB each.
		pourFrom(t, dialling("deaf"), 20, 50, sendOfSize(topic, 1<<20).Command().Encode())
	})
}

func agreeToAll(req *codec.Command) *codec.Command {
	reply := req.Reply(codec.Success, "", rig.Pair("msgId", strings.Repeat("0", 32)), rig.Pair("queueId", "0"),
		rig.Pair("queueOffset", "0"))
	if req.Code == codec.GetBrokerConfig {
		reply.Body = []byte("messageDelayLevel=" + rig.LevelTable + "\nmaxMessageSize=4194304\n")
	}
	return reply
}

func TestManyConnectionsPartWayThroughAFrame(t *testing.T) {
	rig.OnTurn(t, 3)
	frame := sendOfSize("orders", 16_000_000).Command().Encode()
	for _, c := range []struct {
		sent int
		tls  bool
	}{{200_000, false}, {1_000_000, false}, {15_000_000, false}, {15_000_000, true}} {
		t.Run(fmt.Sprintf("%d bytes, TLS %t", c.sent, c.tls), func(t *testing.T) {
			b := embeddedBystander(t, certificateFlags(rig.Trusted)...)
			if c.tls {
				cfg := rig.Trusted.ClientConfig(t, nil)
				b.dial = func(t *testing.T) *rig.Conn { return rig.DialTLS(t, string(b.tminus.Endpoint), cfg) }
			}
			b.outlasts(t, func() {
				pourFrom(t, b.dial, 300, 1, frame[:c.sent])
				time.Sleep(time.Second) // for tminus to read what the kernel has taken
			})
		})
	}
}

func TestTenThousandIdleConnectionsAreHeld(t *testing.T) {
	rig.OnTurn(t, 3)
	b := embeddedBystander(t)
	b.outlasts(t, func() {
		lookUp := codec.NewRequest(codec.GetRoute, rig.Pair("topic", b.topic))
		conns := make([]*rig.Conn, 10_000)
		for i := range conns {
			conns[i] = b.dial(t)
			conns[i].Call(t, lookUp)
		}
		time.Sleep(2 * time.Second)
		for i, conn := range conns {
			if reply := conn.Call(t, lookUp); reply.Code != codec.Success {
				t.Fatalf("connection %d got code %d: %s", i, reply.Code, reply.Remark)
			}
		}
	})
}

func TestLimitFlags(t *testing.T) {
	rig.OnTurn(t, 3)
	t.Parallel()
	inParallel(t, "--max-frame", func(t *testing.T) {
		b := embeddedBystander(t, "--max-frame", "1MiB")
		conn := b.dial(t)
		mustAccept(t, conn, sendOfSize(b.topic, 1<<20-1024))
		_ = conn.Pour(sendOfSize(b.topic, 1<<20).Command().Encode(), promptly) // the hang-up may come first
		conn.AwaitHangUp(t, promptly)
	})
	inParallel(t, "--idle-timeout", func(t *testing.T) {
		b := embeddedBystander(t, "--idle-timeout", "5s")
		b.outlasts(t, func() { b.dial(t).AwaitHangUp(t, 5*time.Second+promptly) })
	})
	inParallel(t, "--max-connections", func(t *testing.T) {
		addr := string(rig.StartEmbedded(t, "--max-connections", "3").Endpoint)
		var last *rig.Conn
		for i := range 3 {
			if last = rig.Dial(t, addr); !answers(t, last) {
				t.Fatalf("connection %d is not served", i+1)
			}
		}
		if answers(t, rig.Dial(t, addr)) {
			t.Error("a fourth connection is served")
		}
		last.HangUp()
		rig.Eventually(t, func() error {
			if !answers(t, rig.Dial(t, addr)) {
				return errors.New("a closed connection has not made room")
			}
			return nil
		})
	})
}

func TestClientsThatNeverRead(t *testing.T) {
	b := embeddedBystander(t)
	conn := b.dial(t)
	for range 4 {
		mustAccept(t, conn, sendOfSize(b.topic, 1<<20))
	}
	pull := rig.PullRequest(b.topic, 1, 0).Encode()
	b.outlasts(t, func() {
		// Eight clients ask for 500 MiB each.
		pourFrom(t, b.dial, 8, 5, bytes.Repeat(pull, 100))
		time.Sleep(3 * time.Second) // for the replies to pile up
	})
}

func TestOneLargeMessageReachesEveryLongPoll(t *testing.T) {
	b := embeddedBystander(t)
	b.outlasts(t, func() { b.tminus.FanOut(t, 100, time.Second) })
}

func TestIdleClientsCannotTakeTheStoresDescriptors(t *testing.T) {
	tminus := &rig.Tminus{Daemon: rig.NewDaemon(t, "tminus", `"msg":"ready"`,
		"/bin/sh", "-c", `ulimit -n 256 && exec "$@"`, "sh", os.Getenv("TMINUS_BIN"), "serve", "--log-format", "json",
		"--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data-dir", "data")}
	tminus.Start(t)
	topic := tminus.Endpoint.NewTopic(t, "orders").Name
	producer := rig.Dial(t, string(tminus.Endpoint))
	mustAccept(t, producer, sendOfSize(topic, 100))
	for range 300 {
		rig.Dial(t, string(tminus.Endpoint))
	}
	if _, err := tminus.API().Topics(t.Context()); err != nil {
		t.Errorf("the admin address has no room: %v", err)
	}
	for range 300 {
		rig.Dial(t, tminus.Admin)
	}

	for range 100 { // enough for both stores to need many new files
		mustAccept(t, producer, sendOfSize(topic, 512<<10))
		delayed := sendInAnHour(topic, "delayed")
		delayed.Body = sendOfSize(topic, 512<<10).Body
		mustAccept(t, producer, delayed)
	}
	tminus.Stop(t)
	log := tminus.Log(t)
	warned := strings.Contains(log, "caps client connections")
	if !warned || strings.Contains(log, "too many open files") || len(log) > 50_000 {
		t.Errorf("the log has %d bytes:\n%.5000s", len(log), log)
	}
}
