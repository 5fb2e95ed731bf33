package server_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

func TestGuards(t *testing.T) {
	f := prepare(t)
	f.cfg.AdminToken = "sesame"
	f.start()
	status := func(method, path string, headers ...string) int {
		req, err := http.NewRequestWithContext(t.Context(), method, "http://"+f.AdminAddr()+path, nil)
		must(t, err)
		for i := 0; i < len(headers); i += 2 {
			req.Header.Set(headers[i], headers[i+1])
		}
		req.Host, req.Close = req.Header.Get("Host"), true
		reply, err := http.DefaultClient.Do(req)
		must(t, err)
		_, err = io.Copy(io.Discard, reply.Body)
		must(t, errors.Join(err, reply.Body.Close()))
		return reply.StatusCode
	}
	const auth, token = "Authorization", "Bearer sesame"
	for _, open := range []string{"/healthz", "/readyz", "/metrics", "/nsaddr"} {
		equal(t, open, status("GET", open, "Host", "jmenv.example"), 200)
	}
	for path, method := range map[string]string{
		"/": "GET", "/api/v1/messages": "GET", "/api/v1/export": "GET", "/api/v1/topics/t/pause": "POST",
	} {
		equal(t, path, []int{
			status(method, path), status(method, path, auth, "Bearer wrong"), status(method, path, auth, "sesame"),
			status(method, path, auth, token), status(method, path, auth, token, "Host", "LOCALHOST:1"),
			status(method, path, auth, token, "Host", "[::1]"),
			status(method, path, auth, token, "Host", "shop.example"),
			status(method, path, auth, token, "Host", "127.0.0.1.shop.example"),
		}, []int{401, 401, 401, 200, 200, 200, 403, 403})
		if path != "/" {
			equal(t, path+" from a page", []int{
				status(method, path, auth, token, "Sec-Fetch-Site", "same-origin"),
				status(method, path, auth, token, "Sec-Fetch-Site", "same-site"),
				status(method, path, auth, token, "Origin", "http://shop.example"),
			}, []int{200, 403, 403})
		}
	}
	equal(t, "a change by GET", status("GET", "/api/v1/messages/x/cancel", auth, token), 405)
	equal(t, "the token is in the log", strings.Contains(f.log.String(), "sesame"), false)
}

func TestBadRequestsAreExplained(t *testing.T) {
	f := start(t)
	for query, want := range map[string]string{
		"messages?topics=a": "there are: limit, cursor, topic", "messages?topic=a&topic=b": "give it once",
		"messages?topic=%zz":  "percent-encode",
		"messages?limit=1001": "from 1 to 1000", "messages?level=0": "from 1 up", "messages?level=2000": "1024",
		"messages?cursor=5":   "not a cursor",
		"messages?state=done": "waiting, in-flight, parked or unconfirmed", "count?due_after=1900000000": "add 000",
		"count?due_after=2027-03-01T12:30:00+08:00":                            "%2B",
		"count?due_after=2028-01-01T00:00:00Z&due_before=2027-01-01T00:00:00Z": "swap the two",
		"messages/%20":       "the id is empty",
		"histogram?step=90s": "whole minutes", "histogram?step=30d": "within 500d",
		"histogram?from=1980-01-01T00:00:00Z":   "within 500d of now",
		"count?due_before=1970-01-01T00:00:00Z": "the epoch",

		"histogram?edges=" + in(time.Hour): "give from 2 to 501", "histogram?edges=1,2&step=1m": "give it alone",
		"histogram?edges=" + in(time.Hour) + "," + in(0): "in a later minute",
		"lookup?ids=order-17":                            "give TMINUS_IDs",
		"lookup?ids=" + strings.Repeat(",", 100):         "the limit is 100",
	} {
		contains(t, api[adminapi.Failure](f, 400, "GET /"+query, "").Error, want)
	}
	contains(t, api[adminapi.Failure](f, 413, "POST /purge", strings.Repeat(" ", 65<<10)+"{}").Error, "64 KiB")
}

func TestTheOverviewTellsOfClientsRefusalsAndOutages(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	c.expect(codec.Success, withBody(codec.NewRequest(codec.Heartbeat),
		[]byte(`{"clientID":"web-1","producerDataSet":[{"groupName":"shop"}],`+
			`"consumerDataSet":[{"groupName":"billing"}]}`)))
	clients := api[adminapi.Clients](f, 200, "GET /clients", "").Clients
	// The name server has a client too, which may have come in the same millisecond.
	last := clients[slices.IndexFunc(clients, func(c adminapi.Connection) bool { return c.Broker != "" })]
	equal(t, "the client",
		fmt.Sprint([]string{last.Broker, last.Language, last.Version, last.ClientID}, last.Producers, last.Consumers),
		"[a JAVA RocketMQ 4.9.7 web-1] [shop] [billing]")

	c.expect(codec.MessageIllegal, order("x", startAt, "soon").Command())
	c.expect(codec.MessageIllegal, order("x", startAt, "later").Command())
	c.holdOrder("a", "", time.Minute)
	f.advance(time.Hour)
	var o adminapi.Overview
	eventually(t, "the second is over", func() bool {
		o = api[adminapi.Overview](f, 200, "GET /overview", "")
		return o.Lateness.Released == 1
	})
	equal(t, "the refusals", fmt.Sprint(len(o.Refusals), o.Refusals[0].Times, " ", o.Refusals[0].Reason),
		"1 2 malformed")
	contains(t, o.Refusals[0].Remark, "later")
	equal(t, "the lateness in minutes", int(o.Lateness.P99Ms/60_000), 59)

	c.Close()
	eventually(t, "the client has gone", func() bool {
		return len(api[adminapi.Clients](f, 200, "GET /clients", "").Clients) < len(clients)
	})
	for _, up := range []string{"0", "1"} {
		if f.broker.stop(); up == "1" {
			f.broker.start()
		}
		eventually(t, "the broker's health is "+up, func() bool {
			_, text := f.get("/metrics")
			return strings.Contains(text, `tminus_broker_up{broker="a"} `+up)
		})
	}
}

func TestMetricsCountWhatHappened(t *testing.T) {
	f := start(t)
	f.park("parked")
	c := f.dialBroker()
	c.holdOrder("released", "", 30*time.Second)
	c.holdOrder("cancelled", "", time.Hour)
	c.holdOrder("held", "", time.Hour)
	c.expect(codec.Success, order("seconds", startAt, "1800000000").Command())
	c.expect(codec.MessageIllegal, order("x", startAt, in(999*24*time.Hour)).Command())
	api[adminapi.Results](f, 200, "POST /messages/U-cancelled/cancel", "")
	f.advance(time.Minute + time.Second)

	_, text := f.get("/metrics")
	contains(t, text, strings.Split(`tminus_held_messages{level="3"} 1
tminus_held_messages{level="1"} 0
tminus_parked_messages 1
tminus_accepted_total{action="held"} 4
tminus_released_total 1
tminus_cancelled_total 1
tminus_refused_total{reason="too_far"} 1
tminus_refused_total{reason="store"} 0
tminus_suspicious_times_total 1
tminus_lateness_seconds_bucket{level="2",le="30"} 0
tminus_lateness_seconds_bucket{level="2",le="300"} 1
tminus_oldest_overdue_seconds 0
tminus_store_up 1`, "\n")...)
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "tminus_") || strings.Contains(line, "orders") {
			t.Errorf("a series without the prefix, or with a topic: %s", line)
		}
	}
}

// A series that appears only after its first event would keep an alert from firing.
func TestEverySeriesThatIsUsedExistsFromTheStart(t *testing.T) {
	f := start(t)
	var exposed string
	eventually(t, "the broker is known", func() bool {
		_, exposed = f.get("/metrics")
		return strings.Contains(exposed, "tminus_broker_up")
	})
	selector, matcher := regexp.MustCompile(`(tminus_[a-z0-9_]*[a-z0-9])\b(\{[^}]*\})?`),
		regexp.MustCompile(`(\w+)!?=\\?"(\w+)\\?"`)
	for _, file := range []string{
		"deploy/prometheus/alerts.yml", "deploy/grafana/dashboard.json", "docs/monitoring.md",
	} {
		text, err := os.ReadFile("../../" + file)
		must(t, err)
		used := selector.FindAllStringSubmatch(string(text), -1)
		if len(used) < 10 {
			t.Errorf("%s uses only %q", file, used)
		}
		for _, series := range used {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + series[1] + `[ {]`).MatchString(exposed) {
				t.Errorf("%s uses %s, which is not exposed", file, series[1])
			}
			for _, label := range matcher.FindAllStringSubmatch(series[2], -1) {
				if !regexp.MustCompile(series[1] + `\{.*` + label[1] + `="` + label[2] + `"`).MatchString(exposed) {
					t.Errorf("%s uses %s with %s, which is not exposed", file, series[1], label[0])
				}
			}
		}
	}
}

func TestMetricsTellWhatWaitsForABrokerAndHowFullTheStoreIs(t *testing.T) {
	f := start(t)
	f.dialBroker().holdOrder("one", "", time.Hour)
	_, exposed := f.get("/metrics")
	contains(t, exposed, `tminus_broker_held_messages{broker="a"} 1`+"\n", "tminus_store_full_ratio 0.")
	f.cfg.MinFree = 1 << 60
	_, exposed = f.start().get("/metrics")
	contains(t, exposed, "tminus_store_full_ratio 1\n")
}

func TestNameServerDiscovery(t *testing.T) {
	f := start(t)
	for _, path := range []string{"/nsaddr", "/nsaddr-unit?nofix=1", "/rocketmq/nsaddr"} {
		_, body := f.get(path)
		equal(t, path, body, f.Addr()+"\n")
	}
	status, _ := f.get("/other")
	equal(t, "another path", status, 404)
}
