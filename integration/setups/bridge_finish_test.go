//go:build integration

package setups_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/bridge"
)

// oldLevels has levels that fall due while finish runs, and two that outlast the test.
var oldLevels = []time.Duration{
	time.Second, 3 * time.Second, 6 * time.Second, 10 * time.Second, time.Hour, 2 * time.Hour,
}

// oldApplication leaves delays at a source, and knows when each may arrive at the earliest.
type oldApplication struct {
	conn         *rig.Conn
	topic, group string
	notBefore    map[string]rig.Millis // by body
}

func (a *oldApplication) send(
	t *testing.T, n int, wait time.Duration, ask func(i int, due rig.Millis) codec.Pair,
) []*codec.Command {
	t.Helper()
	var requests []*codec.Command
	for i := range n {
		key, due := rig.Unique("order"), rig.Now().Add(wait)
		a.notBefore[key] = due
		requests = append(requests, rig.NewSend(a.topic, i%rig.QueuesPerBroker, key, ask(i, due)).Command())
	}
	return a.call(t, requests)
}

func (a *oldApplication) call(t *testing.T, requests []*codec.Command) (replies []*codec.Command) {
	t.Helper()
	for some := range slices.Chunk(requests, 100) {
		replies = append(replies, a.conn.Pipeline(t, some...)...)
	}
	for _, reply := range replies {
		must(t, errorOfReply(reply))
	}
	return replies
}

func (a *oldApplication) atLevel(t *testing.T, n, level int) {
	t.Helper()
	a.send(t, n, oldLevels[level-1], func(int, rig.Millis) codec.Pair { return codec.Int("DELAY", level) })
}

// fail sends n messages, and has the group hand them back for a retry at a level.
func (a *oldApplication) fail(t *testing.T, n, level int) {
	t.Helper()
	var sends, failures []*codec.Command
	for range n {
		key := rig.Unique("failed")
		a.notBefore[key] = 0
		a.notBefore["retry of "+key] = rig.Now().Add(oldLevels[level-1])
		sends = append(sends, rig.NewSend(a.topic, 0, key).Command())
	}
	for _, receipt := range a.call(t, sends) {
		id, err := codec.ParseOffsetID(receipt.Fields.Get("msgId"))
		must(t, err)
		failures = append(failures, codec.NewRequest(codec.SendMessageBack, rig.Pair("group", a.group),
			codec.Int("offset", id.Offset), codec.Int("delayLevel", level), rig.Pair("unitMode", "false"),
			rig.Pair("maxReconsumeTimes", "16")))
	}
	a.call(t, failures)
}

// timers sets n of them, and recalls as many as it is told.
func (a *oldApplication) timers(t *testing.T, n int, wait time.Duration, recalled int) {
	t.Helper()
	ask := func(i int, due rig.Millis) codec.Pair {
		if i%2 == 0 {
			return rig.Pair("TIMER_DELIVER_MS", due.String())
		}
		return codec.Int("TIMER_DELAY_MS", wait.Milliseconds())
	}
	var recalls []*codec.Command
	for _, receipt := range a.send(t, n, wait, ask)[:recalled] {
		recalls = append(recalls, codec.NewRequest(codec.RecallMessage, rig.Pair("producerGroup", "GID_raw"),
			rig.Pair("topic", a.topic), rig.Pair("recallHandle", receipt.Fields.Get("recallHandle"))))
	}
	for _, reply := range a.call(t, recalls) {
		delete(a.notBefore, reply.Fields.Get("msgId"))
	}
}

func nameOf(topic string, body []byte) string {
	if strings.HasPrefix(topic, "%RETRY%") {
		return "retry of " + string(body)
	}
	return string(body)
}

func TestAfterBridgeFinishTheSourceCanBeKilled(t *testing.T) {
	for _, v := range []rig.Version{rig.V451, rig.V497, rig.V550} {
		t.Run(string(v), func(t *testing.T) { testBridgeFinish(t, v) })
	}
}

func testBridgeFinish(t *testing.T, v rig.Version) {
	old := rig.StartCluster(t, v, 1, rig.BrokerConfig{Name: "broker-old", Settings: []string{
		"messageDelayLevel=1s 3s 6s 10s 1h 2h", "recallMessageEnable=true",
		"timerRollWindowSlot=6", // so that distant timers are written again every few seconds
	}})
	var fresh *rig.Tminus
	if v == rig.V451 {
		fresh = rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-new"}).Proxy(t, "--test-clock")
	} else {
		fresh = rig.StartEmbedded(t, "--test-clock")
	}
	app := &oldApplication{
		conn: rig.Dial(t, old.Brokers[0].Addr), topic: old.Endpoint().NewTopic(t, "orders").Name,
		group: rig.Unique("GID_billing"), notBefore: map[string]rig.Millis{},
	}
	retryTopic := old.Endpoint().CreateTopic(t, "%RETRY%"+app.group, 1).Name
	dir := []string{"--data-dir", t.TempDir()}
	step := func(name string, flags ...string) string {
		out, _ := rig.RunCommand(t, 0, slices.Concat([]string{"bridge", name}, dir, flags)...)
		return out
	}

	// These have fired, and have been copied, before finish starts.
	app.atLevel(t, 200, 1)
	app.fail(t, 100, 1)
	if v == rig.V550 {
		app.timers(t, 200, time.Second, 0)
	}
	old.Endpoint().AwaitStored(t, app.topic, len(app.notBefore)-100)
	old.Endpoint().AwaitStored(t, retryTopic, 100)
	step("run", "--once", "--from", string(old.Endpoint()), "--to", string(fresh.Endpoint), "--topic", app.topic,
		"--group", app.group)

	distant := int64(3000)
	app.atLevel(t, 1000, 5)
	app.atLevel(t, 1000, 6)
	app.fail(t, 1000, 5)
	if v == rig.V550 {
		app.timers(t, 1000, 90*time.Minute, 200)
		app.timers(t, 500, time.Hour, 100)
		distant += 1200
	}
	step("run", "--once")
	if out := step("verify"); strings.Contains(out, "Nothing is lost") || !strings.Contains(out, "pending") {
		t.Errorf("with delays pending, verify says:\n%s", out)
	}
	var pending int64
	for line := range strings.Lines(step("timers", "--open-levels", "--json")) {
		var row bridge.TopicDelays
		must(t, json.Unmarshal([]byte(line), &row))
		pending += row.Pending
	}
	if pending < distant || pending > distant+200 { // a timer may still count for a few seconds after it has fired
		t.Errorf("timers counts %d, want %d", pending, distant)
	}

	// These fall due while finish runs. The first finish is killed.
	for level := 4; level > 0; level-- {
		app.atLevel(t, 100, level)
		app.fail(t, 50, level)
		if v == rig.V550 {
			app.timers(t, 100, oldLevels[level-1]+time.Second, 10*(level/3))
		}
	}
	admin := "--to-admin=" + fresh.Admin
	rig.StartCommand(t, "taking over delays", slices.Concat([]string{"bridge", "finish", admin}, dir)...).Kill()
	out := step("finish", admin)
	if !strings.Contains(out, "Nothing is lost") || !strings.Contains(out, "can be switched off") {
		t.Fatalf("finish says:\n%s", out)
	}
	t.Log(out)
	old.Brokers[0].Kill()
	old.NameServers[0].Kill()

	for line := range strings.Lines(fresh.Pending(t, "", "export")) {
		e, err := adminapi.ParseEntry([]byte(line))
		must(t, err)
		key := nameOf(e.Topic, e.Body)
		if off := rig.Millis(e.Due).Sub(app.notBefore[key]); off < 0 || off > rig.Patience {
			t.Fatalf("%s is held until %s after the time that was asked for", key, off)
		}
	}

	// The target's clock is moved in steps. What comes in a step must be due by its end.
	came := map[string]int{}
	var moved time.Duration
	for _, by := range []time.Duration{0, 50 * time.Minute, 30 * time.Minute, 30 * time.Minute, 11 * time.Minute} {
		if by > 0 {
			fresh.AdvanceClock(t, by)
		}
		before := came
		moved += by
		came = map[string]int{}
		for _, s := range slices.Concat(fresh.Endpoint.Read(t, app.topic), fresh.Endpoint.Read(t, retryTopic)) {
			key := nameOf(s.Topic, s.Body)
			came[key]++
			notBefore, live := app.notBefore[key]
			switch at := rig.Millis(s.StoreTime).Add(moved); {
			case !live:
				t.Fatalf("%s came, though it was recalled", key)
			case before[key] == 0 && at < notBefore:
				t.Fatalf("%s came %s early", key, notBefore.Sub(at))
			}
		}
	}
	repeats := 0
	for key := range app.notBefore {
		if came[key] == 0 {
			t.Fatalf("%s never came; %d of %d did", key, len(came), len(app.notBefore))
		}
		repeats += came[key] - 1
	}
	if repeats > 256 { // one request to import, for the one kill
		t.Errorf("%d messages were repeated", repeats)
	}
	t.Logf("%d messages came, %d repeated", len(came), repeats)
}
