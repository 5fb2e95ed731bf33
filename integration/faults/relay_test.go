//go:build integration

package faults

import (
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// relay is a network link that can fail.
type relay struct {
	addr    string
	target  string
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
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r := &relay{addr: l.Addr().String(), target: target, latency: latency}
	t.Cleanup(func() {
		r.cut.Store(false)
		_ = l.Close() // the connections end with the processes at their ends
	})
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go r.serve(client)
		}
	}()
	return r
}

func (r *relay) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	server, err := net.DialTimeout("tcp", r.target, time.Second)
	if err != nil {
		return
	}
	var both sync.WaitGroup
	both.Go(func() { r.copy(server, client, false) })
	both.Go(func() { r.copy(client, server, true) })
	both.Wait()
}

func (r *relay) copy(to, from net.Conn, replies bool) {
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
		if replies {
			if rand.Int32N(100) < r.dropping.Load() {
				r.dropped.Add(1)
				return
			}
			time.Sleep(r.latency)
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
