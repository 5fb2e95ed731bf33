package server_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay/pebblestore"
	"github.com/tminus-mq/tminus/internal/broker"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/wire"
)

func (f *fixture) request(method, path, body string, header http.Header) (int, string) {
	f.t.Helper()
	req, err := http.NewRequestWithContext(f.t.Context(), method, "http://"+f.AdminAddr()+path, strings.NewReader(body))
	must(f.t, err)
	req.Header, req.Close = header, true
	reply, err := http.DefaultClient.Do(req)
	must(f.t, err)
	text, err := io.ReadAll(reply.Body)
	must(f.t, errors.Join(err, reply.Body.Close()))
	return reply.StatusCode, string(text)
}

func (f *fixture) get(path string) (int, string) {
	return f.request(http.MethodGet, path, "", http.Header{})
}

// expectNoTraceOf stops the server, and searches its log and its files.
func (f *fixture) expectNoTraceOf(secret string) {
	f.stop()
	all := []byte(f.log.String())
	must(f.t, filepath.WalkDir(f.cfg.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var b []byte
			b, err = os.ReadFile(path)
			all = append(all, b...)
		}
		return err
	}))
	if bytes.Contains(all, []byte(secret)) || !bytes.Contains(all, []byte("TBW102")) {
		f.t.Errorf("%q is in the log or the store, or the search cannot see into the store", secret)
	}
}

func (f *fixture) expectRefusal(parts ...string) {
	f.t.Helper()
	contains(f.t, fmt.Sprint(f.tryStart()), parts...)
}

func TestReadinessIgnoresTheUpstream(t *testing.T) {
	f := prepare(t)
	f.names.stop()
	f.start()
	for _, path := range []string{"/healthz", "/readyz"} {
		status, _ := f.get(path)
		equal(t, path, status, http.StatusOK)
	}
}

func TestAnotherUpstreamMustBeAdopted(t *testing.T) {
	f := start(t)
	f.dialBroker().expect(codec.Success, order("x", "DELAY", "2").Command())
	names, broker := newFake(t), newFakeBroker(t, "a")
	names.register(broker)

	f.cfg.Upstream = []string{f.names.addr, "127.0.0.1:1"} // one in common is the same cluster
	f.start()
	f.cfg.Upstream = []string{names.addr}
	f.expectRefusal("1 message", f.names.addr, "--adopt")
	f.cfg.Adopt = true
	f.start().advance(time.Minute)
	equal(t, "delivered to the old and the new", []int{len(f.broker.sends()), len(broker.sends())}, []int{0, 1})
}

func TestWhatStopsAStart(t *testing.T) {
	f := start(t)
	remembered, good := f.brokerAddr(), f.cfg

	f.cfg.Listen = f.names.addr
	f.expectRefusal("--listen", "already in use")
	f.cfg = good
	f.cfg.Listen, f.cfg.Upstream = remembered, []string{remembered}
	f.expectRefusal("tminus's own address")

	f.cfg = good
	f.cfg.BrokerPorts, _ = front.ParsePortRange(remembered[strings.LastIndex(remembered, ":")+1:])
	squatter, err := net.Listen("tcp", remembered)
	must(t, err)
	f.expectRefusal("broker a", "already in use")
	must(t, squatter.Close())

	store, err := pebblestore.Open(filepath.Join(f.cfg.DataDir, "schedule"), pebblestore.Options{Logger: f.cfg.Logger})
	must(t, err)
	_, err = store.Swap(t.Context(), "format", []byte("2"), []byte("3"))
	must(t, errors.Join(err, store.Close()))
	f.expectRefusal("--data-dir", "newer tminus")
}

func TestTheClockRoute(t *testing.T) {
	f := prepare(t)
	f.cfg.AdminToken = "sesame"
	f.start().dialBroker().expect(codec.Success, order("x", startAt, in(30*time.Minute)).Command())
	token := http.Header{"Authorization": {"Bearer sesame"}}
	advance := func(body string, header http.Header) string {
		status, text := f.request(http.MethodPost, "/api/v1/clock/advance", body, header)
		return fmt.Sprint(status, " ", text)
	}
	contains(t, advance(`{"by":"30m"}`, http.Header{}), "401", "--admin-token")
	contains(t,
		advance(`{"by":"30m"}`, http.Header{"Authorization": token["Authorization"], "Sec-Fetch-Site": {"cross-site"}}),
		"403")
	for _, bad := range []string{``, `{}`, `{"by":30}`, `{"by":"-1s"}`, `{"by":"soon"}`, `{"by":"99999d"}`} {
		contains(t, advance(bad, token), "400 ")
	}
	equal(t, "delivered so far", len(f.broker.sends()), 0)
	contains(t, advance(`{"by":"30m"}`, token), "200", `"offset":"30m"`)
	equal(t, "delivered", len(f.broker.sends()), 1)

	// "In a minute" still means that, to a client whose clock has not moved.
	f.dialBroker().expect(codec.Success, order("y", startAt, in(time.Minute)).Command())
	f.advance(time.Second)
	equal(t, "held", len(f.held()), 1)
	f.advance(time.Minute)
	equal(t, "delivered in the end", len(f.broker.sends()), 2)

	f.cfg.TestClock = false
	f.start()
	contains(t, advance(`{"by":"1s"}`, token), "403", "--test-clock")
	equal(t, "the token is in the log", strings.Contains(f.log.String(), "sesame"), false)
}

func TestAStopAnswersThePullsThatWait(t *testing.T) {
	f := prepareEmbedded(t).start()
	c := f.direct()
	c.expect(codec.Success, order("first").Command())
	queue := wire.Queue{Topic: "orders", Broker: broker.Name}
	answered := make(chan *codec.Command, 1)
	go func() {
		pull := wire.PullRequest{Group: "shop", Queue: queue, Offset: 1, Wait: time.Minute}
		reply, _ := c.Call(t.Context(), pull.Command())
		answered <- reply
	}()
	eventually(t, "the pull has created its group", func() bool {
		return strings.Contains(string(c.call(codec.NewRequest(wire.GetGroupConfigs)).Body), `"shop"`)
	})
	f.stop()
	reply := <-answered
	if reply == nil || reply.Code != codec.ServiceNotAvailable {
		t.Fatalf("the pull got %+v", reply)
	}
}
