package server_test

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"os"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/server"
	"github.com/tminus-mq/tminus/remoting"
)

const pipelined = 64

// BenchmarkRelay passes real clients' and brokers' frames through a server, 64 at a time. Both
// ends replay bytes, so every allocation is the relay's; the time includes their system calls.
func BenchmarkRelay(b *testing.B) {
	send := capturedCommand(b, "java-4.9.7-send")
	codec.SetSendProperties(send,
		order("", codec.PropertyUniqueKey, "7F00000100002694000000000000002A", codec.PropertyWait, "true").Properties)
	send.Body = make([]byte, 1024)
	b.Run("send", func(b *testing.B) { relay(b, send, capturedCommand(b, "broker-4.9.7-send-reply")) })
	b.Run("pull", func(b *testing.B) {
		relay(b, codec.NewRequest(codec.PullMessage), capturedCommand(b, "broker-4.9.7-pull-reply"))
	})
}

func capturedCommand(b *testing.B, name string) *codec.Command {
	frame, err := os.ReadFile("../../codec/testdata/frames/" + name + ".bin")
	must(b, err)
	c, err := codec.Decode(frame)
	must(b, err)
	return c
}

func relay(b *testing.B, request, reply *codec.Command) {
	var requests, replies []byte
	for n := range int32(pipelined) {
		request.Opaque, reply.Opaque = n, n
		requests, replies = request.Append(requests), reply.Append(replies)
	}
	upstream, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	defer func() { must(b, upstream.Close()) }()
	go func() {
		for conn, err := upstream.Accept(); err == nil; conn, err = upstream.Accept() {
			go replay(conn, requests, replies)
		}
	}()

	cfg := server.DefaultConfig()
	cfg.Listen, cfg.Admin, cfg.BrokerPorts, cfg.DataDir = "127.0.0.1:0", "127.0.0.1:0", front.PortRange{}, b.TempDir()
	cfg.Upstream, cfg.Logger = []string{upstream.Addr().String()}, slog.New(slog.DiscardHandler)
	s, err := server.Start(b.Context(), cfg)
	must(b, err)
	defer func() { must(b, s.Close()) }()
	conn, err := net.Dial("tcp", s.Addr())
	must(b, err)
	names := remoting.NewClient(conn, nil)
	defer names.Close()
	found, err := names.Call(b.Context(), routeRequest("orders"))
	must(b, err)
	route, err := codec.ParseRoute(found.Body)
	must(b, err)
	conn, err = net.Dial("tcp", route.Brokers[0].Addrs[codec.MasterID])
	must(b, err)
	defer func() { must(b, conn.Close()) }()

	got := make([]byte, len(replies))
	b.ReportAllocs()
	for n := 0; b.Loop(); n++ {
		if n%pipelined == 0 {
			_, err := conn.Write(requests)
			must(b, err)
			_, err = io.ReadFull(conn, got)
			must(b, err)
		}
	}
}

// replay answers each run of requests with the replies. To any other connection it is a
// name server that knows itself as a broker.
func replay(conn net.Conn, requests, replies []byte) {
	defer func() { _ = conn.Close() }()
	in := bufio.NewReader(conn)
	first, _ := codec.NextFrame(requests)
	if start, err := in.Peek(20); err == nil && string(start) == string(first[:20]) {
		for got := make([]byte, len(requests)); err == nil; {
			if _, err = io.ReadFull(in, got); err == nil {
				_, err = conn.Write(replies)
			}
		}
		return
	}
	route := codec.Route{
		Brokers: []codec.Broker{
			{Name: "a", Cluster: "c", Addrs: map[int64]string{codec.MasterID: conn.LocalAddr().String()}},
		},
		Queues: []codec.Queues{{Broker: "a", Perm: codec.PermRead | codec.PermWrite, Read: 4, Write: 4}},
	}
	bodies := map[codec.Code][]byte{codec.GetRoute: route.Encode(), codec.GetClusterInfo: route.EncodeCluster()}
	for frame, err := remoting.ReadFrame(in); err == nil; frame, err = remoting.ReadFrame(in) {
		h, _ := frame.Head() // tminus wrote it
		_, _ = conn.Write(withBody(h.Reply(codec.Success, ""), bodies[h.Code]).Encode())
	}
}
