package broker

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

func (c *client) wantBody(request *codec.Command, parts ...string) {
	c.t.Helper()
	body := string(c.ok(request).Body)
	for _, part := range parts {
		if !strings.Contains(body, part) {
			c.t.Errorf("request %d got %s, without %s", request.Code, body, part)
		}
	}
}

func TestTopicLists(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 1)
	f.wantBody(req(224, "cluster", Cluster), `"orders"`)
	f.wantBody(req(224, "cluster", "other"), `{"topicList":[]}`)
	f.wantBody(req(304), `{"brokerAddr":"`+Addr+`","topicList":["DefaultCluster","tminus"]}`)
	f.wantBody(req(305), `{"topicList":["DefaultCluster","DefaultCluster_REPLY_TOPIC","RMQ_SYS_TRACE_TOPIC","TBW102",`+
		`"TRANS_CHECK_MAX_TIME_TOPIC"]}`)
}

// These are the requests of mqadmin 5.5.0's deleteSubGroup.
func TestDeletingAGroupAndItsTopics(t *testing.T) {
	for _, group := range []string{"billing", strings.Repeat("g", maxGroupName)} {
		f := newFixture(t)
		f.want(pullRequest("%RETRY%"+group, "0", "consumerGroup", group), codec.PullNotFound, "")
		f.ok(req(207, "groupName", group, "cleanOffset", "true"))
		for _, topic := range []string{"%RETRY%" + group, "%DLQ%" + group} {
			f.ok(req(codec.DeleteTopic, "topic", topic))
			f.ok(req(codec.DeleteTopicRoute, "topic", topic))
			f.ok(req(102, "namespace", orderNamespace, "key", topic))
		}
		for _, listing := range []codec.Code{201, 206} {
			if body := string(f.ok(req(listing)).Body); strings.Contains(body, group) {
				t.Errorf("listing %d still has the group: %s", listing, body)
			}
		}
	}
}

func TestDeletingAnOrderSetting(t *testing.T) {
	f := newFixture(t)
	f.createTopic("orders", 4)
	f.ok(req(100, "namespace", orderNamespace, "key", "orders", "value", "tminus:4"))
	f.ok(req(102, "namespace", "other", "key", "orders"))
	f.ok(req(101, "namespace", orderNamespace, "key", "orders"))
	f.ok(req(102, "namespace", orderNamespace, "key", "orders"))
	f.losePower()
	f.want(req(101, "namespace", orderNamespace, "key", "orders"), codec.QueryNotFound, "")
}

func TestCreatingFromLists(t *testing.T) {
	f := newFixture(t)
	f.want(withBody(req(18), `{"topicConfigList":[{"topicName":"good"},{"topicName":"b a d"}]}`), codec.SystemError,
		"b a d")
	f.want(req(351, "topic", "good"), codec.TopicNotExist, "")
	f.ok(withBody(req(18), `{"topicConfigList":[{"topicName":"a"},{"topicName":"b","readQueueNums":2,"perm":4}]}`))
	f.ok(withBody(req(225),
		`{"groupConfigList":[{"groupName":"a"},{"groupName":"b","retryMaxTimes":2,"consumeMessageOrderly":true}]}`))
	f.losePower()
	wantPairs(t, f.ok(req(21)).Fields, "totalTopicNum", strconv.Itoa(len(builtIn)+2))
	wantPairs(t, f.ok(req(201)).Fields, "totalGroupNum", "2")
	f.wantBody(req(351, "topic", "a"), `"readQueueNums":16,"writeQueueNums":16,"perm":6`)
	f.wantBody(req(351, "topic", "b"), `"readQueueNums":2,"writeQueueNums":16,"perm":4`)
	f.wantBody(req(352, "group", "a"), `"consumeEnable":true`, `"retryMaxTimes":16`)
	f.wantBody(req(352, "group", "b"), `"consumeEnable":true`, `"retryMaxTimes":2`, `"consumeMessageOrderly":true`)
}

func TestProgressOfEveryGroup(t *testing.T) {
	f := newFixture(t)
	sendEachSecond(f)
	f.wantBody(req(208, "consumerGroup", "billing"), `"consumerOffset":2`, `"pullOffset":2`)
	f.ok(pullRequest("orders", "2"))
	f.wantBody(req(317), `{"consumeStatsList":[{"billing":[{"consumeTps"`, `"pullOffset":3`,
		`"totalDiff":1,"totalInflightDiff":1}`)
	f.wantBody(req(317, "isOrder", "true"), `[{"billing":[]}],"totalDiff":0`)

	f.createTopic("refunds", 1)
	f.wantBody(req(208, "consumerGroup", "billing", "topicList", "refunds;orders;missing"), `"refunds"`, `"orders"`)
}

// exportConfigs of mqadmin 4.9.7 fails if one of these is missing.
func TestSettingsHaveAllThatIsExported(t *testing.T) {
	newFixture(t).wantBody(req(codec.GetBrokerConfig),
		strings.Fields(`brokerClusterName= brokerId= brokerName= brokerRole=
		fileReservedTime= filterServerNums= flushDiskType= maxMessageSize= messageDelayLevel= msgTraceTopicName=
		slaveReadEnable= traceOn= traceTopicEnable= useTLS= autoCreateTopicEnable= autoCreateSubscriptionGroup=`)...)
}

func TestListingProducers(t *testing.T) {
	f := newFixture(t)
	f.wantBody(req(328), `{"data":{}}`)
	f.ok(producerHeartbeat("a"))
	f.wall.skip(time.Second)
	f.wantBody(req(328), `{"data":{"producers":[{"clientId":"a"`, `"lastUpdateTimestamp":`+at(0))
}

func TestResettingOneQueue(t *testing.T) {
	f := newFixture(t)
	sendEachSecond(f)
	reset := func(fields ...string) *codec.Command {
		return queueRequest(222, "orders", append([]string{"group", "billing", "timestamp", "0"}, fields...)...)
	}
	f.want(reset("offset", "1"), wire.NoGroup, "")
	f.ok(withBody(req(200), `{"groupName":"billing"}`))
	f.want(reset("offset", "4"), codec.SystemError, "from 0 to 3")
	f.want(reset("queueId", "1"), codec.SystemError, "queueId[1]")
	f.wantBody(reset("offset", "1"), `"topic":"orders"}:1}`)
	f.losePower()
	wantPairs(t, f.ok(queueRequest(codec.QueryConsumerOffset, "orders")).Fields, "offset", "1")

	f.ok(consumerHeartbeat("a", toOrders))
	f.ok(reset("offset", "-1", "timestamp", at(2000)))
	same(t, "the order", string(f.asked(codec.ResetClientOffsets).Body),
		`{"offsetTable":{{"brokerName":"tminus","queueId":0,"topic":"orders"}:2}}`)
}

func TestDroppingExpiredMessagesNow(t *testing.T) {
	f := newFixture(t)
	f.send("orders", "old")
	f.wall.skip(DefaultRetainFor + time.Second)
	f.send("orders", "new")
	f.ok(req(329))
	f.wantBodies("orders", "new")
}

func TestBodiesAreReadAsApacheReadsThem(t *testing.T) {
	f := newFixture(t)
	f.send("orders", "red", "TAGS", "red")
	f.send("orders", "blue", "TAGS", "blue")
	for _, tag := range []string{"red", "blue"} {
		f.wall.skip(time.Second)
		// With no subVersion, each heartbeat's subscription is newer than the last.
		f.ok(withBody(req(codec.Heartbeat),
			`{client_id:17,"ConsumerDataSet":{'group-name':'billing',"MessageModel":"Clustering",`+
				`"SubscriptionDataSet":[{"Topic":"orders","SubString":"`+tag+`"},]}}`+"\x00"))
		got := f.records(f.ok(pullRequest("orders", "0", "sysFlag", "0", "subVersion", at(0))))
		same(t, "consumed", strings.Join(bodies(got), " "), tag)
	}
	f.wantBody(req(203, "consumerGroup", "billing"), `"clientId":"17"`, `"messageModel":"CLUSTERING"`)
	f.wantBody(withBody(req(codec.LockQueues),
		`{"ConsumerGroup":"billing","ClientId":17,"MQSet":[{"Topic":"orders","QueueId":"1"}]}`),
		`"queueId":1,"topic":"orders"`)
	f.want(queueRequest(codec.QueryConsumerOffset, "orders", "setZeroIfNotFound", "False"), codec.QueryNotFound, "")
}
