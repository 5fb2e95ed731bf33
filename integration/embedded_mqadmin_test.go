//go:build integration

package integration_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// An operator runs one release of mqadmin against an embedded broker.
type operator struct {
	t       *testing.T
	version rig.Version
	e       rig.Endpoint
}

var savedBody = regexp.MustCompile(`Message Body Path: +(\S+)`)

// run checks that a command raises no exception, and prints a row with each list of words.
func (o operator) run(command string, rows ...string) string {
	o.t.Helper()
	args := strings.Fields(command)
	out := rig.MQAdmin(o.t, o.version, o.e, args[0], args[1:]...)
	for _, match := range savedBody.FindAllStringSubmatch(out, -1) {
		_ = os.Remove(match[1]) // in a fixed directory, and perhaps named twice
	}
	if strings.Contains(out, "Exception") {
		o.t.Errorf("%s:\n%s", command, out)
	}
	for _, row := range rows {
		if !hasRow(out, strings.Fields(row)...) {
			o.t.Errorf("%s prints no row %q:\n%s", command, row, out)
		}
	}
	return out
}

func TestEmbeddedServesMQAdmin(t *testing.T) {
	rig.OnTurn(t, 1)
	e := rig.StartEmbedded(t, "--auto-create=false").Endpoint
	for _, c := range rig.Sample(1, []struct {
		name    string
		version rig.Version
		run     func(operator)
	}{
		{"topics", rig.V497, managesTopics},
		{"groups", rig.V497, managesGroups},
		{"messages", rig.V497, findsMessages},
		{"sample", rig.V550, doesTheUsual},
	}) {
		inParallel(t, string(c.version)+"/"+c.name, func(t *testing.T) { c.run(operator{t, c.version, e}) })
	}
}

func managesTopics(o operator) {
	topic := rig.Unique("managed")
	o.run("clusterList", "DefaultCluster tminus 0 "+string(o.e)+" V4_9_7")
	o.run("updateTopic -c DefaultCluster -r 3 -w 3 -t "+topic, "create topic to "+string(o.e)+" success.")
	mustAccept(o.t, rig.Dial(o.t, string(o.e)), rig.NewSend(topic, 2, "k"))
	o.run("topicList", topic)
	o.run("topicRoute -l -t "+topic, "DefaultCluster tminus {0="+string(o.e)+"} 3 3 6")
	o.run("topicStatus -t "+topic, "tminus 1 0 0", "tminus 2 0 1")
	o.run("deleteTopic -c DefaultCluster -t " + topic)
	if _, err := o.e.Route(topic); err == nil {
		o.t.Error("a deleted topic has a route")
	}
}

// awaitOffsets waits until a group has saved the same offset in every queue.
func (o operator) awaitOffsets(group string, topic rig.Topic, want int) {
	o.t.Helper()
	conn := rig.Dial(o.t, string(o.e))
	rig.Eventually(o.t, func() error {
		for queue := range topic.Queues {
			reply := conn.Call(o.t,
				rig.QueueRequest(codec.QueryConsumerOffset, group, topic.Name, queue,
					rig.Pair("setZeroIfNotFound", "false")))
			if got := reply.Fields.Get("offset"); got != fmt.Sprint(want) {
				return fmt.Errorf("queue %d is at %q, want %d", queue, got, want)
			}
		}
		return nil
	})
}

func managesGroups(o operator) {
	t, group := o.t, rig.Unique("GID_managed")
	o.run("updateSubGroup -c DefaultCluster -d true -q 2 -g " + group)
	a := startAppOn(t, rig.Java497, o.e.NewTopic(t, "orders"), rig.ConsumerConfig{NameServer: o.e, Group: group})
	o.awaitOffsets(group, a.topic, 1)
	o.run("consumerProgress -g "+group, a.topic.Name+" tminus 3 1 1 0", "%RETRY%"+group+" tminus 1 0 0 0",
		"Diff Total: 0")
	out := o.run("consumerConnection -g "+group, a.topic.Name+" *", "MessageModel: CLUSTERING")
	if !strings.Contains(out, "@consumer-") {
		t.Errorf("consumerConnection names no client:\n%s", out)
	}

	reset := "resetOffsetByTime -g " + group + " -t " + a.topic.Name
	o.run(reset+" -s 1", "tminus 3 0")
	for _, d := range a.consumer.All()[:a.topic.Queues] {
		a.consumer.AwaitTimes(t, d.Key, 2)
	}
	o.awaitOffsets(group, a.topic, 1)
	a.consumer.Close(t)
	o.run(reset + " -s 1") // with nobody online, mqadmin moves the offsets itself
	o.awaitOffsets(group, a.topic, 0)
}

func findsMessages(o operator) {
	t, group := o.t, rig.Unique("GID_reading")
	a := startAppOn(t, rig.Java497, o.e.NewTopic(t, "orders"), rig.ConsumerConfig{NameServer: o.e, Group: group})
	s := a.send(t, rig.Sync, newMessage(a.topic))
	a.expect(t, s)
	topic, keys := " -t "+a.topic.Name, "Keys: ["+s.Key+"]"

	o.run("queryMsgByKey -k "+s.Key+topic, fmt.Sprint(s.ID, " ", s.Queue, " ", s.QueueOffset))
	o.run("queryMsgById -i "+s.OffsetID, keys, "Store Host: "+string(o.e))
	o.run("queryMsgByUniqueKey -i "+s.ID+topic, keys)
	o.run(fmt.Sprint("queryMsgByOffset -b tminus -i ", s.Queue, " -o ", s.QueueOffset, topic), keys)
}

func doesTheUsual(o operator) {
	t, group, topic := o.t, rig.Unique("GID_recent"), rig.Topic{Name: rig.Unique("recent"), Queues: 2}
	o.run("clusterList", "DefaultCluster tminus 0 "+string(o.e)+" V4_9_7")
	o.run("updateTopic -c DefaultCluster -r 2 -w 2 -t "+topic.Name, "create topic to "+string(o.e)+" success.")
	a := startAppOn(t, rig.Go, topic, rig.ConsumerConfig{NameServer: o.e, Group: group})
	o.awaitOffsets(group, topic, 1)
	o.run("consumerProgress -g "+group, topic.Name+" tminus 1 1 1 0")

	first := a.consumer.All()[0]
	o.run("queryMsgByKey -k "+first.Key+" -t "+topic.Name, first.ID)
	o.run("resetOffsetByTime -s 1 -g "+group+" -t "+topic.Name, "tminus 1 0")
	a.consumer.AwaitTimes(t, first.Key, 2)
}
