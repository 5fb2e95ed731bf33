//go:build integration

package setups_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// A 4.x broker takes JSON keys in any case, and .NET clients capitalise them.
func TestCapitalisedJSONWorksUnderANamespace(t *testing.T) {
	cluster := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-a"})
	bare := cluster.Endpoint().NewTopic(t, "orders").Name
	topic, group := "MQ_INST_1_a%"+bare, "MQ_INST_1_a%GID_dotnet"
	conn := rig.Dial(t, cluster.Proxy(t, "--namespace", "strip").Endpoint.BrokerAddr(t, "broker-a", 0))

	heartbeat := codec.NewRequest(codec.Heartbeat)
	heartbeat.Body = fmt.Appendf(nil, `{"ClientID":"dotnet@1","ConsumerDataSet":[{"GroupName":%q,
		"ConsumeType":"CONSUME_PASSIVELY","MessageModel":"CLUSTERING","ConsumeFromWhere":"CONSUME_FROM_LAST_OFFSET",
		"SubscriptionDataSet":[{"Topic":%q,"SubString":"*","SubVersion":1}]}]}`, group, topic)
	conn.Call(t, heartbeat)
	members := conn.Call(t, codec.NewRequest(codec.GetConsumerList, rig.Pair("consumerGroup", group)))
	if !strings.Contains(string(members.Body), "dotnet@1") {
		t.Fatalf("the group has %s (%s)", members.Body, members.Remark)
	}

	due := rig.Now().Add(2 * time.Second)
	header := fmt.Sprintf(`{"Code":310,"Opaque":1000,"ExtFields":{"a":"p","b":%q,"c":"TBW102","d":4,"e":0,`+
		`"f":0,"g":1,"h":0,`+
		`"i":"__STARTDELIVERTIME\1%s\2"}}`, topic, due)
	frame := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len("body")))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
	if err := conn.Pour(append(frame, header+"body"...), rig.Patience); err != nil {
		t.Fatal(err)
	}
	if stored := cluster.Endpoint().AwaitStored(t, bare, 1)[0]; stored.StoreTime < int64(due) {
		t.Errorf("the message was stored %d ms early", int64(due)-stored.StoreTime)
	}

	// Without a subscription of its own, a pull works only if the broker has the heartbeat's.
	pull := rig.PullRequest(topic, 0, 0)
	pull.Fields.Set("consumerGroup", group)
	pull.Fields.Set("sysFlag", "0")
	if reply := conn.Call(t, pull); reply.Code != codec.Success || len(reply.Body) == 0 {
		t.Errorf("the pull got code %d (%s)", reply.Code, reply.Remark)
	}
}
