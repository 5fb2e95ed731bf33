//go:build integration

package faults

import (
	"bytes"
	"math/rand/v2"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// relay is a network link that can fail.
type relay struct {
	addr    string        // unless it has several
	latency time.Duration // of replies

	// While it is cut, nothing passes and nothing says so. What was under way
	// arrives afterwards, even if its sender has given up.
	cut atomic.Bool
	// dropping is the percentage of replies in whose place the connection closes.
	dropping atomic.Int32
	dropped  atomic.Int64
}

func startRelay(t testing.TB, target string, latency time.Duration) *relay {
	t.Helper()
	r := &relay{latency: latency}
	r.addr = r.forward(t, "127.0.0.1:0", route{target: target})
	return r
}

// route is one server behind a relay. In its replies, real is replaced by shown.
type route struct{ target, real, shown string }

// startGroupRelay shows every sentinel and node on the same port of host, and returns the
// URL that leads there. host must be as long as their own, which it replaces where they name each other.
func startGroupRelay(t testing.TB, g *rig.RedisGroup, host string) (r *relay, url string) {
	t.Helper()
	const home = "127.0.0.1"
	routes := map[string]route{}
	for _, addr := range regexp.MustCompile(regexp.QuoteMeta(home)+`:\d+`).FindAllString(g.URL, -1) {
		routes[addr] = route{addr, home, host}
	}
	for _, node := range g.Nodes { // only as a whole value, since messages have addresses too
		routes[node.Addr] = route{node.Addr, "$9\r\n" + home + "\r\n", "$9\r\n" + host + "\r\n"}
	}
	r = &relay{}
	for addr, to := range routes {
		r.forward(t, strings.Replace(addr, home, host, 1), to)
	}
	return r, strings.ReplaceAll(g.URL, home, host)
}

// forward returns the address that it listens on.
func (r *relay) forward(t testing.TB, listen string, to route) string {
	t.Helper()
	l, err := net.Listen("tcp", listen)
	must(t, err)
	t.Cleanup(func() {
		r.cut.Store(false)
		_ = l.Close() // the connections end with the processes at their ends
	})
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go r.serve(client, to)
		}
	}()
	return l.Addr().String()
}

func (r *relay) serve(client net.Conn, to route) {
	defer func() { _ = client.Close() }()
	server, err := net.DialTimeout("tcp", to.target, time.Second)
	if err != nil {
		return
	}
	var both sync.WaitGroup
	both.Go(func() { r.copy(server, client, nil) })
	both.Go(func() { r.copy(client, server, &to) })
	both.Wait()
}

// copy is given a route only for replies.
func (r *relay) copy(to, from net.Conn, replies *route) {
	defer func() { _ = to.Close() }()
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		for r.cut.Load() {
			time.Sleep(20 * time.Millisecond)
		}
		if err != nil {
			return
		}
		if replies != nil {
			if rand.Int32N(100) < r.dropping.Load() {
				r.dropped.Add(1)
				return
			}
			if replies.real != "" {
				copy(buf, bytes.ReplaceAll(buf[:n], []byte(replies.real), []byte(replies.shown)))
			}
			time.Sleep(r.latency)
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
