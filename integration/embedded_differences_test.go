//go:build integration

package integration_test

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// A difference is a script in which every step must show one text on Apache and
// another on the embedded broker.
type difference struct {
	apache, embedded string
	script           func(*side)
}

// differences has the names of the rows in docs/compatibility.md.
var differences = map[string]difference{
	"Route of an unknown topic": {"code 17", "readQueueNums:4", func(s *side) {
		s.seeOn(s.names, fieldRequest(codec.GetRoute, "topic", s.topic+"-new"))
	}},
	"Route of a new group's retry topic": {"code 17", "readQueueNums:1", func(s *side) {
		s.seeOn(s.names, fieldRequest(codec.GetRoute, "topic", "%RETRY%"+s.group))
	}},
	"Internal topics": {"code 0", "code 17", func(s *side) {
		for _, name := range []string{"SCHEDULE_TOPIC_XXXX", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT"} {
			s.seeOn(s.names, fieldRequest(codec.GetRoute, "topic", name))
		}
	}},
	"Deleting a topic": {"offset:1", "offset:0", func(s *side) {
		s.do(s.aboutQueue(codec.UpdateConsumerOffset, "commitOffset", "1"))
		s.do(fieldRequest(codec.DeleteTopic, "topic", s.topic))
		s.see(s.aboutQueue(codec.QueryConsumerOffset))
	}},
	"Over 1,024 queues": {"code 0", "code 1", func(s *side) { s.see(topicUpdate(s.topic, 1025, 1, 6)) }},

	"Receipt of a delayed send": {"queueOffset:0", "queueOffset:-1", func(s *side) {
		s.see(s.newSend("k", "DELAY", "6").Command()) // no other script uses this level
	}},
	"Properties in a batch's header": {"UNIQ_KEY:header", "UNIQ_KEY:own", func(s *side) {
		s.do(s.sendWith(func(m *codec.Send) { batchOf(m, "own"); m.Properties = pairsOf("UNIQ_KEY", "header") }))
		s.seeAt(s.topic, 0)
	}},
	"The WAIT property": {"kept: true", "kept: false", func(s *side) {
		s.do(s.newSend("k", "WAIT", "true", "DELAY", "1").Command())
		s.note("kept: %t", s.endpoint.AwaitStored(s.t, s.topic, 1)[0].Properties.Get("WAIT") != "")
	}},
	"The MSG_REGION property": {`""`, `"DefaultRegion"`, func(s *side) {
		s.store("k")
		s.note("%q", s.endpoint.Read(s.t, s.topic)[0].Properties.Get(codec.PropertyRegion))
	}},
	"Born host": {"has a port: true", "has a port: false", func(s *side) {
		s.store("k")
		s.note("has a port: %t", s.endpoint.Read(s.t, s.topic)[0].BornHost.Port() != 0)
	}},

	"Lite pull": {"code 3", "code 19", func(s *side) {
		pull := s.pull("sysFlag", "20")
		pull.Code = codec.LitePullMessage
		s.see(pull)
	}},
	"Tags with equal hashes": {"code 0", "code 20", func(s *side) {
		s.store("k", "TAGS", "Aa")
		s.see(s.pull("subscription", "BB"))
	}},
	"Wrong SQL92 in a pull": {"code 0", "code 23", func(s *side) {
		s.store("k")
		s.see(s.pull("expressionType", "SQL92", "subscription", "a ="))
	}},
	"Text after a SQL92 expression": {"code 0", "code 23", func(s *side) {
		for _, expression := range []string{"a LIKE 'x%'", "a = 1 b = 2", "a = 1)", "a = 007"} {
			s.see(s.filterCheck(expression))
		}
	}},
	"Size of a SQL92 expression": {"code 0", "code 23", func(s *side) {
		s.see(s.filterCheck(strings.Repeat("(", 65) + "a = 1" + strings.Repeat(")", 65)))
		s.see(s.filterCheck("a = '" + strings.Repeat("x", 16<<10) + "'"))
	}},
	"Search by time": {"offset:0", "offset:1", func(s *side) {
		s.store("k")
		s.see(s.aboutQueue(29, "timestamp", rig.Now().Add(time.Second).String()))
	}},
	"A resend that is a dead letter": {"DELAY:1", "DELAY:0", func(s *side) {
		s.do(s.resend(2, "1"))
		s.seeAt("%DLQ%"+s.group, 0)
	}},
	"Offset in an unknown topic": {"code 0", "code 17", func(s *side) {
		s.see(s.aboutQueue(codec.UpdateConsumerOffset, "topic", s.topic+"-missing", "commitOffset", "1"))
	}},
	"Long group names": {"code 19", "code 26", func(s *side) {
		s.see(s.pull("consumerGroup", strings.Repeat("g", 256)))
	}},

	"Transaction ids": {`id ""`, `id "undecided"`, func(s *side) {
		s.note("id %q", s.do(s.half("undecided")).Fields.Get("transactionId"))
		record := s.checked(asked(s.t, s.leaveUndecided(), codec.CheckTransaction))
		s.note("id %q", record.Properties.Get("__transactionId__"))
	}},
	"A second decision": {"code 0", "code 1", func(s *side) {
		for _, first := range []int{8, 12} {
			receipt := s.do(s.half("k"))
			s.do(s.decide(receipt, first))
			s.see(s.decide(receipt, 8))
		}
	}},
	"No decision": {"answered: false", "answered: true", func(s *side) {
		// Silence cannot be awaited, so only the side that answers gets the time that it may need.
		limit := rig.Patience
		if s.do(s.half("probe")).Fields.Get("transactionId") == "" {
			limit = time.Second
		}
		_, err := s.conn.Try(s.decide(s.do(s.half("k")), 0), limit)
		s.note("answered: %t", !errors.Is(err, os.ErrDeadlineExceeded))
	}},
	"A transaction with a DELAY": {"first: later", "first: half", func(s *side) {
		s.conn.Call(s.t, s.decide(s.do(s.half("half", "DELAY", "1")), 8)) // whatever the answer
		s.do(s.newSend("later", "DELAY", "3").Command())
		s.await(s.pull())
		records, err := codec.ParseRecords(s.do(s.pull()).Body)
		must(s.t, err)
		s.note("first: %s", records[0].Properties.Get(codec.PropertyKeys))
	}},
	"Checks with no producer": {"first check: false", "first check: true", func(s *side) {
		group := s.group + "-late"
		s.do(s.half("orphan", "PGROUP", group))
		witness := s.leaveUndecided()
		for range 2 { // so a whole round of checks has passed the orphan
			asked(s.t, witness, codec.CheckTransaction)
		}
		producer := s.dial()
		producer.Post(s.t, producerHeartbeat(group))
		s.note("first check: %t",
			s.checked(asked(s.t, producer, codec.CheckTransaction)).Properties.Get("TRANSACTION_CHECK_TIMES") == "1")
	}},

	"One topic's settings": {"code 3", "readQueueNums:2", func(s *side) { s.see(fieldRequest(351, "topic", s.topic)) }},
	"One group's settings": {
		"code 3", "retryQueueNums:1", func(s *side) { s.see(fieldRequest(352, "group", s.group)) },
	},
	"Lists of topics and groups": {"code 3", "code 0", func(s *side) {
		s.see(bodyRequest(18, `{"topicConfigList":[{"topicName":%q}]}`, s.topic))
		s.see(bodyRequest(225, `{"groupConfigList":[{"groupName":%q}]}`, s.group))
	}},
	"Messages in flight": {"pulled: false", "pulled: true", func(s *side) {
		s.store("k")
		s.do(s.pull())
		progress := s.do(fieldRequest(codec.GetConsumeStats, "consumerGroup", s.group, "topic", s.topic))
		s.note("pulled: %t", strings.Contains(string(progress.Body), `"pullOffset":1`))
	}},
	"Other requests": {"code 0", "code 3", func(s *side) {
		const allConsumerOffsets = 43
		s.note("code %d", s.conn.Call(s.t, codec.NewRequest(allConsumerOffsets)).Code)
	}},
}
