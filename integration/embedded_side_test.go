//go:build integration

package integration_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// A side is one of the two brokers under comparison, for the length of one script.
// It writes down what it sees, without what must differ: ids, addresses and times.
type side struct {
	t            *testing.T
	endpoint     rig.Endpoint
	names, conn  *rig.Conn
	topic, group string // the same on both sides. The topic has two queues
	seen         []string
}

// bornTime is the same on both sides, and recent: Apache drops a transaction that looks days old.
var bornTime = rig.Now()

func newSide(t *testing.T, e rig.Endpoint, name string) *side {
	s := &side{t: t, endpoint: e, names: rig.Dial(t, string(e)), topic: name, group: "GID_" + name}
	s.conn = s.dial()
	e.CreateTopic(t, name, 2)
	return s
}

func (s *side) dial() *rig.Conn {
	return rig.Dial(s.t, s.endpoint.BrokerAddr(s.t, embeddedName, codec.MasterID))
}

func (s *side) note(format string, args ...any) {
	s.seen = append(s.seen, fmt.Sprintf(format, args...))
}

// see makes a request of the broker and writes the reply down.
func (s *side) see(req *codec.Command) { s.seeOn(s.conn, req) }

func (s *side) seeOn(conn *rig.Conn, req *codec.Command) {
	s.note("%d: %s", req.Code, s.describe(req.Code, conn.Call(s.t, req)))
}

// do makes a request that only sets the scene.
func (s *side) do(req *codec.Command) *codec.Command {
	s.t.Helper()
	reply := s.conn.Call(s.t, req)
	if reply.Code != codec.Success {
		s.t.Fatalf("%s answered code %d with %d: %s", s.endpoint, req.Code, reply.Code, reply.Remark)
	}
	return reply
}

// await repeats a request until it succeeds: Apache indexes and registers in the background.
func (s *side) await(req *codec.Command) {
	s.t.Helper()
	awaitCode(s.t, s.conn, req, codec.Success)
}

// store sends a message to queue 0, and returns its log offset once it can be read.
func (s *side) store(key string, properties ...string) int64 {
	s.t.Helper()
	receipt := s.do(s.newSend(key, properties...).Command())
	s.await(s.pull("queueOffset", receipt.Fields.Get("queueOffset"), "consumerGroup", "GID_raw"))
	return logOffsetOf(s.t, receipt)
}

// seeAt writes down the message at an offset of a topic's queue 0, once there is one.
func (s *side) seeAt(topic string, offset int) codec.Record {
	s.t.Helper()
	pull := s.pull("topic", topic, "queueOffset", fmt.Sprint(offset), "maxMsgNums", "1")
	s.await(pull)
	records, err := codec.ParseRecords(s.do(pull).Body)
	must(s.t, err)
	s.note("stored: %s", describeRecord(records[0]))
	return records[0]
}

func (s *side) newSend(key string, properties ...string) *codec.Send {
	send := rig.NewSend(s.topic, 0, key, pairsOf(properties...)...)
	send.BornTime = int64(bornTime)
	return send
}

func (s *side) sendWith(change func(*codec.Send)) *codec.Command {
	send := s.newSend("k")
	change(send)
	return send.Command()
}

func (s *side) pull(fields ...string) *codec.Command {
	return withFields(rig.PullRequest(s.topic, 0, 0), append([]string{"consumerGroup", s.group}, fields...)...)
}

func (s *side) aboutQueue(code codec.Code, fields ...string) *codec.Command {
	return withFields(rig.QueueRequest(code, s.group, s.topic, 0), fields...)
}

func (s *side) heartbeat(client, kind, expression string, version int) *codec.Command {
	return bodyRequest(codec.Heartbeat,
		`{"clientID":%q,"producerDataSet":[{"groupName":%q}],"consumerDataSet":[{"groupName":%[2]q,`+
			`"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",`+
			`"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET","subscriptionDataSet":`+
			`[{"topic":%q,"expressionType":%q,"subString":%q,"subVersion":%d,"tagsSet":[],"codeSet":[]}]}]}`,
		s.group+client, s.group, s.topic, kind, expression, version)
}

func pairsOf(namesAndValues ...string) (pairs codec.Pairs) {
	for item := range slices.Chunk(namesAndValues, 2) {
		pairs = append(pairs, rig.Pair(item[0], item[1]))
	}
	return pairs
}

func withFields(cmd *codec.Command, namesAndValues ...string) *codec.Command {
	for _, p := range pairsOf(namesAndValues...) {
		cmd.Fields.Set(p.Name, p.Value)
	}
	return cmd
}

func fieldRequest(code codec.Code, namesAndValues ...string) *codec.Command {
	return codec.NewRequest(code, pairsOf(namesAndValues...)...)
}

func bodyRequest(code codec.Code, format string, args ...any) *codec.Command {
	cmd := codec.NewRequest(code)
	cmd.Body = fmt.Appendf(nil, format, args...)
	return cmd
}

func logOffsetOf(t *testing.T, receipt *codec.Command) int64 {
	t.Helper()
	id, err := codec.ParseOffsetID(receipt.Fields.Get("msgId"))
	must(t, err)
	return id.Offset
}

// asked returns the broker's next request with that code.
func asked(t *testing.T, conn *rig.Conn, code codec.Code) *codec.Command {
	t.Helper()
	return conn.Await(t, func(cmd *codec.Command) bool { return !cmd.IsReply() && cmd.Code == code })
}

var (
	anOffsetID = regexp.MustCompile(`7F000001[0-9A-F]{24}`)
	anAddress  = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	aTime      = regexp.MustCompile(`\b[1-9]\d{12}\b`)
	objectKey  = regexp.MustCompile(`\{"brokerName":"[^"]*","queueId":(\d+),"topic":"([^"]*)"\}:`)
	bareKey    = regexp.MustCompile(`\{(\d+):`)
)

// describe leaves out remarks, which are each broker's own words, but for a pull's status.
func (s *side) describe(request codec.Code, cmd *codec.Command) string {
	text := fmt.Sprint("code ", cmd.Code)
	if cmd.Fields.Get("nextBeginOffset") != "" {
		text += " " + cmd.Remark
	}
	if !cmd.IsReply() || cmd.Code == codec.Success || cmd.Fields.Get("nextBeginOffset") != "" {
		text += " " +
			describePairs(cmd.Fields, "indexLastUpdatePhyoffset", "commitLogOffset", "tranStateTableOffset", "bname")
	}
	switch {
	case len(cmd.Body) > 0 && cmd.Body[0] == '{':
		text += " " + s.describeJSON(cmd.Body)
	case request == pushReplyCode:
		text += " " + string(cmd.Body)
	default:
		records, err := codec.ParseRecords(cmd.Body)
		must(s.t, err)
		for _, r := range records {
			text += "\n\t" + describeRecord(r)
		}
	}
	return masked(text)
}

func masked(text string) string {
	return aTime.ReplaceAllString(anAddress.ReplaceAllString(anOffsetID.ReplaceAllString(text, "<id>"), "<address>"),
		"<time>")
}

func describePairs(pairs codec.Pairs, without ...string) string {
	last := map[string]string{}
	for _, p := range pairs {
		if last[p.Name] = fmt.Sprintf("%.200s", p.Value); p.Name == "properties" {
			last[p.Name] = describePairs(codec.ParseProperties(p.Value), codec.PropertyCluster, codec.PropertyRegion)
		}
	}
	maps.DeleteFunc(last, func(name, _ string) bool { return slices.Contains(without, name) })
	return strings.TrimPrefix(fmt.Sprint(last), "map")
}

func describeRecord(r codec.Record) string {
	return masked(fmt.Sprintf("%s/%d@%d flag=%d sysFlag=%d born=%ds retries=%d %s %.40q (%d)",
		r.Topic, r.Queue, r.QueueOffset,
		r.Flag, r.SysFlag, r.BornTime/1000, r.ReconsumeTimes,
		describePairs(r.Properties, codec.PropertyWait, codec.PropertyRegion), r.Body, len(r.Body)))
}

// describeJSON puts a body's members in order, and drops those that are
// measurements or that only one of the brokers keeps.
func (s *side) describeJSON(body []byte) string {
	body = bareKey.ReplaceAll(objectKey.ReplaceAll(body, []byte(`"$2/$1":`)), []byte(`{"bare $1":`))
	decoder := json.NewDecoder(strings.NewReader(string(body)))
	decoder.UseNumber()
	var value any
	must(s.t, decoder.Decode(&value))
	var tidy func(any)
	tidy = func(value any) {
		switch v := value.(type) {
		case map[string]any:
			for _, name := range []string{"consumeTps", "topicPutTps", "codeSet", "classFilterMode", "pullOffset"} {
				delete(v, name)
			}
			for _, member := range v {
				tidy(member)
			}
		case []any:
			for _, item := range v {
				tidy(item)
			}
			slices.SortFunc(v, func(a, b any) int {
				return strings.Compare(masked(fmt.Sprint(a)), masked(fmt.Sprint(b)))
			})
		}
	}
	tidy(value)
	return fmt.Sprint(value)
}
