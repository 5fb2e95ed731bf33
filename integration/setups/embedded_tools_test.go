//go:build integration

package setups_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// TestEmbeddedServesOperatorsTools runs mqadmin 5.5.0 against the embedded broker. These commands
// make the requests that rocketmq-dashboard and rocketmq-exporter make, with the same library.
func TestEmbeddedServesOperatorsTools(t *testing.T) {
	e := rig.StartEmbedded(t, "--auto-create=false").Endpoint
	dir := t.TempDir()
	match := func(what, text string, patterns ...string) {
		t.Helper()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(text) {
				t.Errorf("%s has no %q:\n%s", what, pattern, text)
			}
		}
	}
	run := func(command string, patterns ...string) string {
		t.Helper()
		args := strings.Fields(command)
		out := rig.MQAdmin(t, rig.V550, e, args[0], args[1:]...)
		if strings.Contains(out, "Exception") {
			t.Errorf("%s:\n%s", command, out)
		}
		match(command, out, patterns...)
		return out
	}
	write := func(name, text string) string {
		t.Helper()
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	read := func(name string) string {
		t.Helper()
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	const cluster = " -c DefaultCluster"
	broker := " -b " + string(e)

	run("updateTopicList -f " + write("t.json", `[{"topicName":"orders","readQueueNums":1,"writeQueueNums":1}]`) +
		cluster)
	run("updateSubGroupList -f " + write("g.json", `[{"groupName":"billing","retryMaxTimes":5}]`) + cluster)

	// Three messages are stored and pulled, and one of them is consumed.
	conn := rig.Dial(t, string(e))
	pull := rig.PullRequest("orders", 0, 0)
	pull.Fields.Set("consumerGroup", "billing")
	heartbeat := codec.NewRequest(codec.Heartbeat)
	heartbeat.Body = []byte(
		`{"clientID":"shop-1","producerDataSet":[{"groupName":"shop"}],"consumerDataSet":[{"groupName":"billing"}]}`)
	for _, request := range []*codec.Command{
		rig.NewSend("orders", 0, "a").Command(), rig.NewSend("orders", 0, "b").Command(),
		rig.NewSend("orders", 0, "c").Command(),
		pull,
		rig.QueueRequest(codec.UpdateConsumerOffset, "billing", "orders", 0, rig.Pair("commitOffset", "1")),
		heartbeat,
		codec.NewRequest(codec.UnregisterClient, rig.Pair("clientID", "shop-1"), rig.Pair("consumerGroup", "billing")),
	} {
		if reply := conn.Call(t, request); reply.Code != codec.Success {
			t.Fatalf("request %d got %d: %s", request.Code, reply.Code, reply.Remark)
		}
	}

	run("producer"+broker, `shop.*shop-1`)
	run("consumerProgress -g billing", `orders +tminus +0 +3 +1 +2 +2 `, `Inflight Total: 2\b`)
	run("statsAll -t orders", `orders +billing +2 +[\d.]+ +[\d.]+ +3 +3`)
	run("brokerStatus"+cluster, `msgPutTotalTodayNow +: 3\b`, `msgGetTotalTodayNow +: 3\b`)
	run("brokerConsumeStats"+broker, `orders +billing +tminus +0 +3 +1 +2 `, `Diff Total: 2\b`)
	run("getConsumerConfig -g billing", `retryMaxTimes += +5\b`)

	run("exportMetadata -f " + dir + cluster)
	exported := read("metadata.json")
	match("the export", exported, `"topicName": ?"orders"`, `"groupName": ?"billing"`)
	if strings.Contains(exported, "DefaultCluster") || strings.Contains(exported, "TRANS_CHECK") {
		t.Errorf("the export has the broker's own topics:\n%s", exported)
	}
	run("exportMetrics -f " + dir + cluster)
	match("the metrics", read("metrics.json"), `"topicSize": ?1\b`, `"groupSize": ?1\b`)

	run("resetOffsetByTime -g billing -t orders -s 1 -q 0 -o 3" + broker)
	run("consumerProgress -g billing", `orders +tminus +0 +3 +3 +0 +0 `)

	run("deleteSubGroup -g billing -r true"+cluster, "success")
	run("deleteTopic -t orders"+cluster, "from NameServer success")
	if out := run("topicList"); strings.Contains(out, "billing") || strings.Contains(out, "orders") {
		t.Errorf("deleted topics are listed:\n%s", out)
	}
}
