package compat_test

import (
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const instance = "MQ_INST_1_abc"

// properties reads "a=1;b=2".
func properties(s string) codec.Pairs {
	return codec.ParseProperties(strings.NewReplacer("=", "\x01", ";", "\x02").Replace(s))
}

func show(p codec.Pairs) string {
	return strings.TrimSuffix(strings.NewReplacer("\x01", "=", "\x02", ";").Replace(codec.FormatProperties(p)), ";")
}

func namespace(t testing.TB, rule string) compat.Namespace {
	t.Helper()
	n, err := compat.ParseNamespace(rule)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func ignore(string, compat.Renaming) {}

// roundTrip returns a topic's name at the broker, and in a record that comes back for it.
func roundTrip(n compat.Namespace, name string) (there, back string) {
	req := codec.NewRequest(codec.PullMessage, codec.Pair{Name: "topic", Value: name})
	by := n.ToBroker(req, ignore)
	there = req.Fields.Get("topic")
	reply := req.Reply(codec.Success, "")
	reply.Body = (&codec.Record{Topic: there}).Append(nil)
	by.ToClient(reply, req.Code)
	records, _ := codec.ParseRecords(reply.Body)
	return there, records[0].Topic
}

func TestNamesThereAndBack(t *testing.T) {
	for _, c := range []struct{ rule, name, want string }{
		{"keep", "NS%T", "NS%T"},
		{"strip", "NS%T", "T"},
		{"strip", "mqi-a1-b2%T", "T"},
		{"strip", "%RETRY%NS%G", "%RETRY%G"},
		{"strip", "%DLQ%NS%G", "%DLQ%G"},
		{"strip", "T", "T"},
		{"strip", "dev%T", "dev%T"}, // Apache's own namespaces are not instances
		{"add=NS", "T", "NS%T"},
		{" ADD = NS% ", "%RETRY%G", "%RETRY%NS%G"},
		{"add=NS", "NS%T", "NS%T"},
		{"add=dev", "dev%T", "dev%T"},
		{"add=NS", "mqi-other%T", "mqi-other%T"},
		{"add=NS", "TBW102", "TBW102"},
		{"add=NS", "rmq_sys_TRACE_DATA_cn", "rmq_sys_TRACE_DATA_cn"},
		{"add=NS", "DefaultCluster_REPLY_TOPIC", "DefaultCluster_REPLY_TOPIC"},
	} {
		full := strings.NewReplacer("NS", instance).Replace
		there, back := roundTrip(namespace(t, full(c.rule)), full(c.name))
		if there != full(c.want) || back != full(c.name) {
			t.Errorf("%s under %s: %s at the broker, and %s on the way back", c.name, c.rule, there, back)
		}
	}
	for _, bad := range []string{"", "add", "add=", "add=a%b", "strip=x", "remove"} {
		if _, err := compat.ParseNamespace(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestEveryPlaceWhereANameTravels(t *testing.T) {
	add := namespace(t, "add=NS")
	heartbeat := captured(t, "ons-1.8.0-heartbeat")
	want := strings.NewReplacer(`"GID_billing`, `"NS%GID_billing`, `%RETRY%GID`, `%RETRY%NS%GID`, `"orders`,
		`"NS%orders`).Replace(string(heartbeat.Body))
	by := add.ToBroker(heartbeat, ignore)
	if got := string(heartbeat.Body); got != want || strings.Count(got, "NS%") < 3 {
		t.Errorf("the heartbeat:\n got %s\nwant %s", got, want)
	}

	for _, name := range []string{"go-send", "ons-1.8.0-timed-send"} {
		req := captured(t, name)
		codec.SetSendProperties(req, properties("PGROUP=g;RETRY_TOPIC=t;topic=own"))
		add.ToBroker(req, ignore)
		send, _ := codec.ParseSend(req)
		if got := strings.Join([]string{send.Group, send.Topic, send.Template, show(send.Properties)},
			" "); got != "NS%GID_orders NS%orders TBW102 PGROUP=NS%g;RETRY_TOPIC=NS%t;topic=own" {
			t.Errorf("%s: %s", name, got)
		}
	}

	reset := codec.NewRequest(codec.ResetClientOffsets, properties("group=NS%g;topic=NS%t")...)
	reset.Body = []byte(`{"offsetTable":{{"brokerName":"NS%b","queueId":0,"topic":"NS%t"}:7}}`)
	group := compat.GroupOf(reset)
	by.ToClient(reset, reset.Code)
	if got := group + " " + show(reset.Fields) + " " +
		string(
			reset.Body); got !=
		`NS%g group=g;topic=t {"offsetTable":{{"brokerName":"NS%b","queueId":0,"topic":"t"}:7}}` {
		t.Errorf("the reset: %s", got)
	}
}

func TestACheckBackForAnOldClientWithAnInstance(t *testing.T) {
	check := captured(t, "broker-4.9.7-check-back")
	by := namespace(t, "strip").ToBroker(codec.NewRequest(codec.Heartbeat,
		properties("producerGroup="+instance+"%GID_tx")...), ignore)
	if group := compat.GroupOf(check); group != "GID_tx" {
		t.Fatalf("it is for %q", group)
	}
	check.Body = codec.EditRecords(check.Body, compat.MarkTransaction)
	by.ToClient(check, check.Code)
	records, err := codec.ParseRecords(check.Body)
	if err != nil {
		t.Fatal(err)
	}
	p := records[0].Properties
	if records[0].Topic != instance+"%payments" || p.Get("PGROUP") != instance+"%GID_tx" ||
		p.Get("__transactionId__") != "7F000001489D4E0E2F2A7E86FB420005" {
		t.Errorf("got %+v", records[0])
	}
}

func FuzzRenaming(f *testing.F) {
	f.Add("%RETRY%"+instance+"%G", `{"mqSet":[{"topic":"`+instance+`%T"}],{"group":"g"}:1}`)
	f.Fuzz(func(t *testing.T, name, body string) {
		req := codec.NewRequest(codec.LockQueues)
		req.Body = []byte(body)
		_, before := codec.EditStrings(req.Body, func(_, value string) string { return value })
		add := namespace(t, "add="+instance)
		add.ToBroker(req, ignore)
		_, after := codec.EditStrings(req.Body, func(_, value string) string { return value })
		if (before == nil) != (after == nil) {
			t.Fatalf("%q became %q", body, req.Body)
		}
		if _, back := roundTrip(add, name); back != name && len(name) < 1000 {
			t.Fatalf("%q came back as %q", name, back)
		}
	})
}
