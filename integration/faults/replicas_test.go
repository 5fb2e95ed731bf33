//go:build integration

package faults

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func sameFlags(flags ...string) func(int, *replica) []string {
	return func(int, *replica) []string { return flags }
}

func (r *replica) get(t *testing.T, path string) (int, string) {
	t.Helper()
	reply, err := (&http.Client{Timeout: rig.Patience}).Get("http://" + r.Admin + path)
	must(t, err)
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	must(t, err)
	return reply.StatusCode, string(text)
}

// hold sends until the message is accepted, and returns the reply.
func hold(t *testing.T, conn *rig.Conn, key string, wait time.Duration) (reply *codec.Command) {
	t.Helper()
	rig.Eventually(t, func() error {
		if reply = conn.Call(t, delayedSend(key, 0, int64(rig.Now().Add(wait)))); reply.Code != codec.Success {
			return fmt.Errorf("code %d: %s", reply.Code, reply.Remark)
		}
		return nil
	})
	return reply
}

// awaitKey returns all that the broker has, once that includes key.
func (up *upstream) awaitKey(t *testing.T, key string) []record {
	t.Helper()
	r := up.newReader(up.addr)
	defer r.line.close()
	rig.Eventually(t, func() error {
		err := r.catchUp()
		if err != nil || slices.ContainsFunc(r.records, func(r record) bool { return r.key == key }) {
			return err
		}
		return fmt.Errorf("%s has not arrived", key)
	})
	return r.records
}

func TestWithoutRedisOnlyDelayedSendsStop(t *testing.T) {
	takeTurn(t)
	up, redis := startEmbedded(t, 0), rig.StartRedis(t)
	link := startRelay(t, redis.Addr, 0)
	r := startReplicas(t, up, 1, sameFlags("--redis", rig.RedisURL("redis", link.addr)))[0]
	conn := rig.Dial(t, r.brokerAddr)

	for _, outage := range []struct {
		name, says string
		begin, end func()
		releases   bool
	}{
		{
			"full", "maxmemory", func() { redis.Set(t, "maxmemory", "1") }, func() { redis.Set(t, "maxmemory", "0") },
			true,
		},
		{"dead", "redis", redis.Kill, func() { redis.Start(t) }, false},
		{"silent", "redis", func() { link.cut.Store(true) }, func() { link.cut.Store(false) }, false},
	} {
		before := "before-" + outage.name
		hold(t, conn, before, time.Second)
		outage.begin()

		refusal := conn.Call(t, delayedSend("during-"+outage.name, 0, int64(rig.Now().Add(time.Hour))))
		if refusal.Code != codec.ServiceNotAvailable || !strings.Contains(refusal.Remark, outage.says) {
			t.Errorf("%s: a delayed send got code %d: %s", outage.name, refusal.Code, refusal.Remark)
		}
		if status, text := r.get(t, "/readyz"); status != http.StatusServiceUnavailable ||
			!strings.Contains(text, outage.says) {
			t.Errorf("%s: /readyz said %d %s", outage.name, status, text)
		}
		route, err := r.Endpoint.Route(topic)
		must(t, err)
		plain := rig.NewSend(topic, 0, "plain-"+outage.name).Command()
		if reply := rig.Dial(t, route.Brokers[0].Addrs[codec.MasterID]).Call(t, plain); reply.Code != codec.Success {
			t.Errorf("%s: a new client's plain send got code %d: %s", outage.name, reply.Code, reply.Remark)
		}
		if outage.releases {
			up.awaitKey(t, before)
		}

		outage.end()
		hold(t, conn, "after-"+outage.name, 200*time.Millisecond)
		up.awaitKey(t, before)
		up.awaitKey(t, "after-"+outage.name)
		rig.Eventually(t, func() error {
			if status, text := r.get(t, "/readyz"); status != http.StatusOK {
				return fmt.Errorf("after %s: /readyz says %d %s", outage.name, status, text)
			}
			return nil
		})
	}
	if n := strings.Count(r.Log(t), "the store is failing"); n == 0 || n >= defaultShards {
		t.Errorf("the outages were logged %d times, want once each and not once a shard", n)
	}
	if ready := r.Await(t, readyMarker); bytes.Contains(ready, []byte("data_dir")) {
		t.Errorf("the ready line names a directory that is not used: %s", ready)
	}
	if strings.Contains(r.Log(t), rig.RedisPassword) {
		t.Error("the log has the password")
	}
}

// A Redis that is slow, but quick enough for the running replicas, must let a restarted one join.
func TestSettingsAreReadFromASlowRedis(t *testing.T) {
	t.Parallel()
	// A start allows 4 s for them: enough for four such replies, and not for one a setting.
	link := startRelay(t, rig.StartRedis(t, "appendonly no").Addr, 650*time.Millisecond)
	url, err := redisstore.ParseURL(rig.RedisURL("redis", link.addr))
	must(t, err)
	rig.Eventually(t, func() error {
		if _, err := redisstore.Open(t.Context(), url, redisstore.Options{}); !strings.Contains(fmt.Sprint(err),
			"appendonly is no") {
			return fmt.Errorf("want the refusal of a setting, got: %w", err)
		}
		return nil
	})
}

func TestDeploymentsShareARedisWithoutSeeingEachOther(t *testing.T) {
	takeTurn(t)
	redis, names := rig.StartRedis(t), []string{"blue", "green"}
	var (
		ups      []*upstream
		replicas []*replica
		handles  []string
	)
	for i, name := range names {
		ups = append(ups, startEmbedded(t, 0))
		replicas = append(replicas, startReplicas(t, ups[i], 1, sameFlags("--redis", redis.URL(), "--name", name))...)
		conn := rig.Dial(t, replicas[i].brokerAddr)
		hold(t, conn, name, time.Second)
		handles = append(handles, hold(t, conn, name+"-later", time.Hour).Fields.Get("recallHandle"))
	}
	for i, name := range names {
		awaitSpread(t, defaultShards, replicas[i])
		ups[i].awaitKey(t, name)
	}
	for i, name := range names {
		recall := codec.NewRequest(codec.RecallMessage, rig.Pair("topic", topic),
			rig.Pair("recallHandle", handles[1-i]))
		if reply := rig.Dial(t, replicas[i].brokerAddr).Call(t, recall); reply.Code != codec.IllegalOperation {
			t.Errorf("%s answered the other's recall with code %d: %s", name, reply.Code, reply.Remark)
		}
		replicas[i].Stop(t)
		replicas[i].start(t)
		if records := ups[i].awaitKey(t, name); len(records) != 1 || replicas[i].Held != 1 {
			t.Errorf("%s has delivered %+v and holds %d, want one each", name, records, replicas[i].Held)
		}
	}
}
