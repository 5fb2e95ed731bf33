//go:build integration

package integration_test

import (
	"fmt"
	"math"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const pushReplyCode = 326

// agreements is the scripts in which both brokers must answer alike.
var agreements = map[string]func(*side){
	"routes":            compareRoutes,
	"sends":             compareSends,
	"wrong sends":       compareWrongSends,
	"pulls":             comparePulls,
	"wrong pulls":       compareWrongPulls,
	"long polls":        compareLongPolls,
	"groups":            compareGroups,
	"offsets":           compareOffsets,
	"offset resets":     compareResets,
	"locks":             compareLocks,
	"levels":            compareLevels,
	"retries":           compareRetries,
	"transactions":      compareTransactions,
	"request and reply": compareRequestReply,
	"look-ups":          compareLookUps,
	"administration":    compareAdministration,
	"lenient bodies":    compareLenientBodies,
	"SQL92 results":     compareSQLResults,
	"SQL92 mistakes":    compareSQLMistakes,
}

func compareRoutes(s *side) {
	for _, version := range []int32{282, 407} {
		for _, topic := range []string{
			s.topic, "TBW102", "RMQ_SYS_TRACE_TOPIC", embeddedCluster + "_REPLY_TOPIC", "no such name",
		} {
			req := fieldRequest(codec.GetRoute, "topic", topic)
			req.Version = version
			s.seeOn(s.names, req)
		}
	}
	cluster := codec.NewRequest(codec.GetClusterInfo)
	cluster.Version = 282
	s.seeOn(s.names, cluster)
	s.see(codec.NewRequest(31999))
}

func batchOf(send *codec.Send, keys ...string) {
	send.Batch, send.Body, send.Properties = true, nil, nil
	for i, key := range keys {
		send.Body = (&codec.BatchEntry{
			Flag: int32(i), Body: []byte(key), Properties: pairsOf("UNIQ_KEY", key, "TAGS", "t"),
		}).Append(send.Body)
	}
}

func compareSends(s *side) {
	offset := 0
	for _, change := range []func(*codec.Send){
		func(*codec.Send) {},
		func(m *codec.Send) { m.Flag, m.SysFlag, m.ReconsumeTimes = -7, codec.SysCompressed|0x300, 3 },
		func(m *codec.Send) {
			m.Properties = pairsOf("名", "值 \"", "empty", "", "CLUSTER", "forged", "a", "1", "a", "2", "DELAY", "0")
		},
		func(m *codec.Send) { m.Properties, m.Body = nil, nil },
		func(m *codec.Send) { m.Body = make([]byte, 4<<20) },
		func(m *codec.Send) { m.Properties = pairsOf("a", strings.Repeat("x", 32700)) },
	} {
		s.see(s.sendWith(change))
		s.seeAt(s.topic, offset)
		offset++
	}
	s.see(fieldRequest(codec.SendMessage, "producerGroup", "p", "topic", s.topic, "defaultTopic", "TBW102",
		"defaultTopicQueueNums", "4",
		"queueId", "0", "sysFlag", "0", "bornTimestamp", "5000", "flag", "0", "properties", "TAGS\x01long"))
	s.see(s.sendWith(func(m *codec.Send) { batchOf(m, "a", "b", "c") }))
	for range 4 {
		s.seeAt(s.topic, offset)
		offset++
	}

	for _, queues := range []int32{1, 100} {
		created := fmt.Sprint(s.topic, "-", queues)
		s.see(s.sendWith(func(m *codec.Send) { m.Topic, m.TemplateQueues = created, queues }))
		s.seeAt(created, 0)
		s.see(fieldRequest(202, "topic", created))
	}
	s.see(s.sendWith(func(m *codec.Send) { m.Topic, m.Queue = s.topic+"-1", -1 }))
}

func compareWrongSends(s *side) {
	for _, change := range []func(*codec.Send){
		func(m *codec.Send) { m.Topic = "" },
		func(m *codec.Send) { m.Topic = "a.b" },
		func(m *codec.Send) { m.Topic = "订单" },
		func(m *codec.Send) { m.Topic = strings.Repeat("t", 128) },
		func(m *codec.Send) { m.Topic = "SCHEDULE_TOPIC_XXXX" },
		func(m *codec.Send) { m.Topic = "TRANS_CHECK_MAX_TIME_TOPIC" },
		func(m *codec.Send) { m.Topic, m.Template = s.topic+"-new", "missing" },
		func(m *codec.Send) { m.Topic, m.Template = s.topic+"-new", s.topic },
		func(m *codec.Send) { m.Queue = 2 },
		func(m *codec.Send) { m.Queue = math.MaxInt32 },
		func(m *codec.Send) { m.Body = make([]byte, 4<<20+1) },
		func(m *codec.Send) { m.Properties = pairsOf("a", strings.Repeat("x", 32760)) },
		func(m *codec.Send) { batchOf(m, "a"); m.Properties = pairsOf("DELAY", "1") },
		func(m *codec.Send) { batchOf(m, "a"); m.SysFlag = codec.SysPrepared },
		func(m *codec.Send) { batchOf(m, strings.Repeat("x", 20000)); m.Body = m.Body[:30] },
	} {
		s.see(s.sendWith(change))
	}
	for _, field := range []string{"b", "e", "f", "g"} {
		send := s.newSend("k").Command()
		send.Fields.Delete(field)
		s.see(send)
	}
	s.see(withFields(s.newSend("k").Command(), "e", "first"))
	s.see(s.aboutQueue(codec.GetMaxOffset))
}

func comparePulls(s *side) {
	for i := range 40 {
		s.store(fmt.Sprint("k", i), "TAGS", []string{"red", "绿", "", "blue"}[i%4])
	}
	for _, fields := range [][]string{
		{"maxMsgNums", "2"},
		{"maxMsgNums", "0"},
		{"maxMsgNums", "1000"},
		{"queueOffset", "38"},
		{"queueOffset", "40"},
		{"queueOffset", "41"},
		{"queueOffset", "-1"},
		{"queueId", "1"},
		{"queueId", "1", "queueOffset", "1"},
		{"subscription", "red", "maxMsgNums", "2"},
		{"subscription", " 绿 || blue||", "queueOffset", "30"},
		{"subscription", "black"},
		{"subscription", " "},
		{"subscription", "", "queueOffset", "39"},
		{"sysFlag", "20", "queueOffset", "39"},
	} {
		s.see(s.pull(fields...))
	}
}

func topicUpdate(topic string, read, write, perm int) *codec.Command {
	return fieldRequest(codec.CreateTopic, "topic", topic, "defaultTopic", "TBW102", "readQueueNums", fmt.Sprint(read),
		"writeQueueNums", fmt.Sprint(write), "perm", fmt.Sprint(perm), "topicFilterType", "SINGLE_TAG", "order",
		"false")
}

func compareWrongPulls(s *side) {
	for _, fields := range [][]string{
		{"topic", s.topic + "-missing"}, {"queueId", "2"}, {"queueId", "-1"}, {"queueOffset", "first"},
		{"subscription", "||"}, {"sysFlag", "0"},
	} {
		s.see(s.pull(fields...))
	}
	s.do(topicUpdate(s.topic, 2, 2, codec.PermWrite))
	s.see(s.pull())
	s.do(topicUpdate(s.topic, 1, 2, codec.PermRead))
	s.see(s.sendWith(func(m *codec.Send) { m.Queue = 1 }))
	s.see(s.pull("queueId", "1"))
	s.do(bodyRequest(200, `{"groupName":%q,"consumeEnable":false}`, s.group))
	s.see(s.pull())
}

func compareLongPolls(s *side) {
	s.see(s.pull("sysFlag", "6", "suspendTimeoutMillis", "200"))
	waiter := s.dial()
	waiter.Post(s.t, s.pull("sysFlag", "6", "suspendTimeoutMillis", "60000"))
	s.store("wakes")
	s.note("%s", s.describe(codec.PullMessage, waiter.Await(s.t, (*codec.Command).IsReply)))
}

func compareGroups(s *side) {
	s.store("k", "n", "1")
	show := func() {
		for _, code := range []codec.Code{codec.GetConsumerList, 203, 204} {
			s.see(fieldRequest(code, "consumerGroup", s.group, "producerGroup", s.group))
		}
		s.see(fieldRequest(300, "topic", s.topic))
	}
	show()
	first, second := s.dial(), s.dial()
	s.seeOn(first, s.heartbeat("-a", "TAG", "*", 5))
	s.seeOn(second, s.heartbeat("-b", "TAG", "*", 4))
	s.note("%s", s.describe(40, asked(s.t, first, 40)))
	show()
	s.see(fieldRequest(202, "topic", "%RETRY%"+s.group))
	s.see(s.pull("sysFlag", "0", "subVersion", "5"))
	s.see(s.pull("sysFlag", "0", "subVersion", "6"))
	s.see(s.pull("sysFlag", "0", "topic", "RMQ_SYS_TRACE_TOPIC"))
	s.see(fieldRequest(307, "consumerGroup", s.group, "clientId", "absent", "jstackEnable", "false"))

	s.seeOn(second,
		fieldRequest(codec.UnregisterClient, "clientID", s.group+"-b", "consumerGroup", s.group, "producerGroup",
			s.group))
	show()
	for i, expression := range []string{"n = 1", "n = 2", "n ="} {
		heartbeat, pull := s.heartbeat("-a", "SQL92", expression, 6+i), s.pull("sysFlag", "0", "subVersion",
			fmt.Sprint(6+i))
		s.seeOn(first, heartbeat)
		// Apache now and then has no filter (27) after the first heartbeat that names one.
		for try := 0; try < 10 && s.conn.Call(s.t, pull).Code == 27; try++ {
			first.Call(s.t, heartbeat)
		}
		s.see(pull)
	}
	s.see(bodyRequest(codec.Heartbeat, "{"))
	s.see(bodyRequest(codec.Heartbeat, ""))
}

func compareOffsets(s *side) {
	show := func(fields ...string) {
		for _, code := range []codec.Code{codec.QueryConsumerOffset, codec.GetMaxOffset, 31, 32} {
			s.see(s.aboutQueue(code, fields...))
		}
		s.see(s.aboutQueue(29, append(fields, "timestamp", "0")...))
		s.see(fieldRequest(208, "consumerGroup", s.group))
	}
	show()
	show("topic", s.topic+"-missing")
	show("queueId", "9")
	s.store("a")
	s.store("b")
	show()
	s.see(s.aboutQueue(codec.UpdateConsumerOffset, "commitOffset", "2"))
	show()
	s.see(s.pull("sysFlag", "5", "commitOffset", "1"))
	show()
	s.see(s.aboutQueue(codec.UpdateConsumerOffset, "commitOffset", "-1"))
	show()
	s.see(s.aboutQueue(codec.UpdateConsumerOffset, "commitOffset", "last"))
}

func compareResets(s *side) {
	reset := func(fields ...string) *codec.Command {
		return withFields(fieldRequest(222, "topic", s.topic, "group", s.group, "timestamp", "0", "isForce", "true"),
			fields...)
	}
	s.store("a")
	s.store("b")
	s.see(reset("topic", s.topic+"-missing"))
	s.see(reset())
	s.do(s.aboutQueue(codec.UpdateConsumerOffset, "commitOffset", "1"))
	s.do(s.aboutQueue(codec.UpdateConsumerOffset, "commitOffset", "0", "queueId", "1"))
	s.see(reset())

	consumer := s.dial()
	s.seeOn(consumer, s.heartbeat("", "TAG", "*", 1))
	forCPP := reset()
	forCPP.Language = "CPP"
	for _, req := range []*codec.Command{
		reset(), reset("timestamp", "-1"), reset("timestamp", "-1", "isForce", "false"), forCPP,
	} {
		s.see(req)
		s.note("%s", s.describe(220, asked(s.t, consumer, 220)))
	}
}

func compareLocks(s *side) {
	call := func(code codec.Code, client string, queues ...int) {
		var set []string
		for _, queue := range queues {
			set = append(set, fmt.Sprintf(`{"topic":%q,"brokerName":%q,"queueId":%d}`, s.topic, embeddedName, queue))
		}
		s.see(bodyRequest(code, `{"consumerGroup":%q,"clientId":%q,"mqSet":[%s]}`, s.group, client,
			strings.Join(set, ",")))
	}
	call(41, "a", 0)
	call(41, "b", 0)
	call(41, "b", 0, 1, 7)
	call(42, "b", 0, 1)
	call(41, "b", 0)
	call(41, "a", 0, 1)
	s.see(bodyRequest(41, "[1"))
}

func compareLevels(s *side) {
	s.store("at once", "DELAY", "-1")
	s.do(s.newSend("later", "DELAY", "2").Command())
	s.seeAt(s.topic, 0)
	s.seeAt(s.topic, 1)
}

func (s *side) sendBack(logOffset int64, fields ...string) *codec.Command {
	return withFields(fieldRequest(codec.SendMessageBack, "group", s.group, "offset", fmt.Sprint(logOffset),
		"delayLevel", "0"), fields...)
}

func compareRetries(s *side) {
	retries, deadLetters := "%RETRY%"+s.group, "%DLQ%"+s.group
	offset := s.store("poison", "TAGS", "t")
	s.see(s.sendBack(offset))
	s.see(s.sendBack(s.seeAt(retries, 0).LogOffset, "delayLevel", "1"))
	s.see(s.sendBack(s.seeAt(retries, 1).LogOffset, "maxReconsumeTimes", "2"))
	s.seeAt(deadLetters, 0)
	s.see(s.sendBack(offset, "delayLevel", "-1"))
	s.seeAt(deadLetters, 1)
	s.see(s.sendBack(1 << 40))

	s.do(s.resend(1, "1"))
	s.seeAt(retries, 2)
	s.do(s.resend(2, "0"))
	s.seeAt(deadLetters, 2)
	s.see(fieldRequest(202, "topic", deadLetters))
}

// resend is what a consumer falls back on when it cannot send a message back. It allows two retries.
func (s *side) resend(failures int32, level string) *codec.Command {
	send := s.newSend("resent", "DELAY", level)
	send.Topic, send.ReconsumeTimes, send.MaxReconsumeTimes = "%RETRY%"+s.group, failures, new(int32(2))
	return send.Command()
}

func (s *side) half(key string, properties ...string) *codec.Command {
	send := s.newSend(key, append([]string{"TRAN_MSG", "true", "PGROUP", s.group}, properties...)...)
	send.SysFlag = codec.SysPrepared
	return send.Command()
}

func decisionOn(group string, logOffset int64, number string, decision int) *codec.Command {
	return fieldRequest(codec.EndTransaction, "producerGroup", group, "commitLogOffset", fmt.Sprint(logOffset),
		"tranStateTableOffset", number,
		"commitOrRollback", fmt.Sprint(decision), "fromTransactionCheck", "false", "msgId", "any")
}

func (s *side) decide(receipt *codec.Command, decision int) *codec.Command {
	return decisionOn(s.group, logOffsetOf(s.t, receipt), receipt.Fields.Get("queueOffset"), decision)
}

func compareTransactions(s *side) {
	const commit, rollback = 8, 12
	no, yes := s.do(s.half("no")), s.do(s.half("yes", "TAGS", "t"))
	s.see(withFields(s.decide(yes, commit), "producerGroup", "others"))
	s.see(withFields(s.decide(yes, commit), "tranStateTableOffset", "999999"))
	s.see(withFields(s.decide(yes, commit), "commitLogOffset", fmt.Sprint(1<<40)))
	s.see(s.decide(no, rollback))
	s.see(s.aboutQueue(codec.GetMaxOffset))
	s.see(s.decide(yes, commit))
	s.note("names its half: %t", s.seeAt(s.topic, 0).PreparedOffset == logOffsetOf(s.t, yes))

	check := asked(s.t, s.leaveUndecided(), codec.CheckTransaction)
	record := s.checked(check)
	record.QueueOffset = 0 // Apache stores the half again for each check
	record.Properties.Delete("__transactionId__")
	check.Body = record.Append(nil)
	s.note("one-way %t: %s", check.IsOneWay(), s.describe(check.Code, check))
	logOffset, err := check.Fields.Int64("commitLogOffset")
	must(s.t, err)
	s.see(decisionOn(s.group+"-checked", logOffset, check.Fields.Get("tranStateTableOffset"), commit))
	s.await(s.pull("queueOffset", "1"))
}

func producerHeartbeat(group string) *codec.Command {
	return bodyRequest(codec.Heartbeat, `{"clientID":%q,"producerDataSet":[{"groupName":%[1]q}]}`, group)
}

// leaveUndecided begins a transaction, and returns the connection that will be asked about it.
func (s *side) leaveUndecided() *rig.Conn {
	producer, group := s.dial(), s.group+"-checked"
	producer.Call(s.t, producerHeartbeat(group))
	s.do(s.half("undecided", "PGROUP", group))
	return producer
}

// checked returns the message that a check-back is about.
func (s *side) checked(check *codec.Command) codec.Record {
	records, err := codec.ParseRecords(check.Body)
	must(s.t, err)
	return records[0]
}

func compareRequestReply(s *side) {
	reply := func(properties ...string) *codec.Command {
		cmd := s.newSend("pong", properties...).Command()
		cmd.Code = codec.SendReplyV2
		return cmd
	}
	s.see(reply())
	s.see(reply("REPLY_TO_CLIENT", "absent"))

	requester := s.dial()
	s.seeOn(requester, s.heartbeat("", "TAG", "*", 1))
	for _, code := range []codec.Code{codec.Success, codec.SystemError} {
		s.conn.Post(s.t, reply("REPLY_TO_CLIENT", s.group, "CORRELATION_ID", "7"))
		push := asked(s.t, requester, pushReplyCode)
		requester.Post(s.t, push.Reply(code, ""))
		s.note("%s", s.describe(push.Code, push))
		s.note("%s", s.describe(codec.SendReplyV2, s.conn.Await(s.t, (*codec.Command).IsReply)))
	}
}

func (s *side) query(key string, fields ...string) *codec.Command {
	return withFields(fieldRequest(codec.QueryMessage,
		"topic", s.topic, "key", key, "maxNum", "32", "beginTimestamp", "0", "endTimestamp", fmt.Sprint(math.MaxInt64)),
		fields...)
}

func compareLookUps(s *side) {
	var offset int64
	for _, key := range []string{"a", "b", "c"} {
		offset = s.store(key, "KEYS", "shared own-"+key)
	}
	s.await(s.query("own-c"))
	s.see(s.query("shared"))
	s.see(s.query("shared", "maxNum", "2"))
	s.see(s.query("shared", "maxNum", "0"))
	s.see(s.query("own-b"))
	s.see(s.query("a", "_UNIQUE_KEY_QUERY", "true"))
	s.see(s.query("own"))
	s.see(s.query("shared", "topic", s.topic+"-missing"))
	s.see(s.query("shared", "endTimestamp", "1000"))
	s.see(s.query("shared", "beginTimestamp", rig.Now().Add(rig.Patience).String()))
	for _, at := range []string{fmt.Sprint(offset), fmt.Sprint(1 << 40), "first"} {
		s.see(fieldRequest(codec.ViewMessage, "offset", at))
	}
}

// compareLenientBodies sends what is not quite JSON, or not quite as Java writes it.
func compareLenientBodies(s *side) {
	s.see(bodyRequest(codec.Heartbeat,
		`{client_id:%q,"ConsumerDataSet":[{'group-name':'%[1]s',"MessageModel":"Clustering",`+
			`"ConsumeType":1,/**/"consumeFromWhere":"consume_from_first_offset",`+
			`"SubscriptionDataSet":[{"Topic":%q,"SubString":"*","subVersion":"1,000"},]}]}`+"\x00", s.group, s.topic))
	s.see(fieldRequest(codec.GetConsumers, "consumerGroup", s.group))
	s.see(bodyRequest(codec.LockQueues,
		`{"ConsumerGroup":%q,"ClientId":17,"MQSet":[{"Topic":%q,"broker_name":"tminus","QueueId":"1"}]}`,
		s.group, s.topic))
	s.see(bodyRequest(codec.UpdateGroup, `{"GroupName":%q,"isConsumeEnable":"N"}`, s.group))
	s.see(s.pull())
}

func compareAdministration(s *side) {
	status := fieldRequest(202, "topic", s.topic)
	s.store("k")
	s.see(topicUpdate(s.topic, 3, 5, 6))
	s.see(status)
	for _, name := range []string{"a.b", "TBW102", "SCHEDULE_TOPIC_XXXX", strings.Repeat("t", 128)} {
		s.see(topicUpdate(name, 1, 1, 6))
		s.see(fieldRequest(codec.DeleteTopic, "topic", name))
	}
	order := fieldRequest(101, "namespace", "ORDER_TOPIC_CONFIG", "key", s.topic)
	s.seeOn(s.names, order)
	s.seeOn(s.names, fieldRequest(100, "namespace", "ORDER_TOPIC_CONFIG", "key", s.topic, "value", "tminus:5"))
	s.seeOn(s.names, order)
	for range 2 {
		s.seeOn(s.names, fieldRequest(102, "namespace", "ORDER_TOPIC_CONFIG", "key", s.topic))
		s.seeOn(s.names, order)
	}
	s.seeOn(s.names, fieldRequest(codec.GetSystemTopics))
	s.seeOn(s.names, fieldRequest(224, "cluster", "NoSuchCluster"))
	s.see(fieldRequest(315, "statsName", "GROUP_GET_NUMS", "statsKey", s.topic+"@nobody"))

	s.see(bodyRequest(200, `{"groupName":%q,"retryQueueNums":3}`, s.group))
	s.seeOn(s.dial(), s.heartbeat("", "TAG", "*", 1))
	s.see(fieldRequest(202, "topic", "%RETRY%"+s.group))
	s.do(s.aboutQueue(codec.UpdateConsumerOffset, "commitOffset", "1"))
	for _, removeOffset := range []string{"false", "true"} {
		s.see(fieldRequest(207, "groupName", s.group, "removeOffset", removeOffset))
		s.see(s.aboutQueue(codec.QueryConsumerOffset))
	}

	for range 2 {
		s.see(fieldRequest(codec.DeleteTopic, "topic", s.topic))
		s.seeOn(s.names, fieldRequest(codec.DeleteTopicRoute, "topic", s.topic))
	}
	s.see(status)
	s.see(s.pull())
}
