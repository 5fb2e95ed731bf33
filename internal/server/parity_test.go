package server_test

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// parityHold holds a message of the account "shop", and returns the requests that name it.
func parityHold(c *client) (view, recall func() *codec.Command) {
	receipt := c.expect(codec.Success, as("shop", order("salary", "DELAY", "3").Command())).Fields
	id, err := codec.ParseOffsetID(receipt.Get("msgId"))
	must(c.t, err)
	view = func() *codec.Command {
		return as("shop", codec.NewRequest(codec.ViewMessage, codec.Int("offset", id.Offset)))
	}
	recall = func() *codec.Command {
		handle := codec.Pair{Name: "recallHandle", Value: receipt.Get("recallHandle")}
		return as("shop", codec.NewRequest(codec.RecallMessage, codec.Pair{Name: "topic", Value: "orders"}, handle))
	}
	return view, recall
}

// paritySay makes the broker give one answer to a request, if "shop" has signed it and it is about "orders".
func paritySay(b *fakeBroker, request, code codec.Code, remark string) {
	b.on(request, func(req *codec.Command) *codec.Command {
		if !credentials("shop").Verify(req) || req.Fields.Get("topic")+req.Fields.Get("b") != "orders" {
			b.t.Errorf("the broker was asked %v", req.Fields)
		}
		return req.Reply(code, remark)
	})
}

// The answers are those of 5.5.0 with ACL 2.0.
func TestTheBrokerDecidesWhoSeesAndRecallsAHeldMessage(t *testing.T) {
	f := prepare(t)
	f.broker.on(codec.GetBrokerConfig, func(req *codec.Command) *codec.Command {
		reply := withBody(req.Reply(codec.Success, ""), []byte("messageDelayLevel=1s 1m 1h\n"))
		reply.Version = 513
		return reply
	})
	f.broker.enforceACL()
	f.writeACL("accounts:\n" + shopAccount)
	c := f.start().dialBroker()
	view, recall := parityHold(c)

	paritySay(f.broker, codec.ViewMessage, codec.SystemError, "can not find message by the offset, 9223372036854775807")
	contains(t, string(c.expect(codec.Success, view()).Body), "salary")

	for _, answer := range []struct {
		code, want codec.Code
		remark     string
	}{
		{codec.NoPermission, codec.NoPermission, "User:shop has no permission to access Topic:orders from 127.0.0.1"},
		{codec.NoPermission, codec.NoPermission, "User:shop is not found."},
		{codec.SystemBusy, codec.ServiceNotAvailable, "[OVERLOAD]system busy"},
		{codec.NotSupported, codec.NotSupported, "not support"},
	} {
		paritySay(f.broker, codec.ViewMessage, answer.code, answer.remark)
		paritySay(f.broker, codec.RecallMessage, answer.code, answer.remark)
		for _, req := range []*codec.Command{view(), recall()} {
			reply := c.expect(answer.want, req)
			contains(t, reply.Remark, answer.remark)
			equal(t, "the body", len(reply.Body), 0)
		}
	}

	f.broker.stop()
	c.expect(codec.ServiceNotAvailable, view())
	c.expect(codec.ServiceNotAvailable, recall())
	equal(t, "held", len(f.held()), 1)

	// The broker's own recalls are off, which it says only to an account that has the permission.
	paritySay(f.broker, codec.RecallMessage, codec.NoPermission, "recall failed, operation is forbidden")
	f.broker.start()
	eventually(t, "the recall succeeds", func() bool { return c.call(recall()).Code == codec.Success })
	equal(t, "held", len(f.held()), 0)
}

func TestABrokerWithoutRecallsIsAskedAboutASend(t *testing.T) {
	f := prepare(t)
	f.broker.enforceACL()
	f.writeACL("accounts:\n" + shopAccount)
	c := f.start().dialBroker()
	_, recall := parityHold(c)

	paritySay(f.broker, codec.SendMessageV2, codec.SystemError, "AclException: No default permission for topic:orders")
	c.expect(codec.NoPermission, recall())
	equal(t, "held", len(f.held()), 1)

	paritySay(f.broker, codec.SendMessageV2, codec.NoPermission, "the broker[127.0.0.1] sending message is forbidden")
	c.expect(codec.Success, recall())
	equal(t, "held", len(f.held()), 0)
}

func TestApachesProxyIsAskedAboutASend(t *testing.T) {
	f := prepare(t)
	f.broker.on(codec.GetBrokerConfig, func(req *codec.Command) *codec.Command {
		reply := req.Reply(codec.NotSupported, "request type 26 not supported")
		reply.Version = 513
		return reply
	})
	f.broker.enforceACL()
	f.writeACL("accounts:\n" + shopAccount)
	c := f.start().dialBroker()
	_, recall := parityHold(c)

	paritySay(f.broker, codec.SendMessageV2, codec.MessageIllegal,
		"TopicMessageType validate failed, the expected type is DELAY, but actual type is NORMAL")
	c.expect(codec.Success, recall())
}

func TestACapitalisedHeartbeatIsRenamed(t *testing.T) {
	f := prepare(t)
	f.cfg.Namespace, _ = compat.ParseNamespace("strip")
	c := f.start().dialBroker()
	c.expect(codec.Success, withBody(codec.NewRequest(codec.Heartbeat), []byte(`{"ClientID":"c","ConsumerDataSet":[`+
		`{"GroupName":"MQ_INST_1_a%g","SubscriptionDataSet":[{"Topic":"MQ_INST_1_a%orders"}]}]}`)))
	equal(t, "the broker's heartbeat", string(f.broker.got(codec.Heartbeat)[0].Body()),
		`{"ClientID":"c","ConsumerDataSet":[{"GroupName":"g","SubscriptionDataSet":[{"Topic":"orders"}]}]}`)

	f.broker.push(codec.NewRequest(40, codec.Pair{Name: "consumerGroup", Value: "g"}))
	equal(t, "the notice's group", (<-c.requests).Fields.Get("consumerGroup"), "MQ_INST_1_a%g")
}

func TestAConsumerSeesTheLevelThatWasSent(t *testing.T) {
	f := start(t)
	c := f.dialBroker()
	receipt := c.expect(codec.Success, order("x", "DELAY", "2").Command())
	id, err := codec.ParseOffsetID(receipt.Fields.Get("msgId"))
	must(t, err)
	levelIn := func(req *codec.Command) string {
		records, err := codec.ParseRecords(c.expect(codec.Success, req).Body)
		must(t, err)
		return records[0].Properties.Get("DELAY")
	}
	equal(t, "the level while it is held", levelIn(codec.NewRequest(codec.ViewMessage, codec.Int("offset", id.Offset))),
		"2")

	f.advance(2 * time.Minute)
	released := f.broker.sends()[0]
	equal(t, "the level that the broker sees", released.Properties.Get("DELAY"), "")
	stored := codec.Record{Topic: "orders", Properties: released.Properties}
	for _, code := range []codec.Code{codec.PullMessage, codec.PopMessage, codec.QueryMessage} {
		f.broker.answer(code, string(stored.Append(nil)))
		equal(t, "the level that a consumer sees", levelIn(codec.NewRequest(code)), "2")
	}
}
