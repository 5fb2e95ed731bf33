//go:build integration

package rig

import (
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Pair returns a header field or a message property.
func Pair(name, value string) codec.Pair { return codec.Pair{Name: name, Value: value} }

// NewSend returns a send as a Java producer would fill it in. key becomes the
// message's key, its UNIQ_KEY and its body.
func NewSend(topic string, queue int, key string, properties ...codec.Pair) *codec.Send {
	return &codec.Send{
		Group: "GID_raw", Topic: topic, Template: "TBW102", TemplateQueues: QueuesPerBroker,
		Queue: int32(queue), BornTime: int64(Now()), Body: []byte(key),
		Properties: append(codec.Pairs{Pair(codec.PropertyKeys, key), Pair(codec.PropertyUniqueKey, key)},
			properties...),
	}
}

// QueueRequest returns a request about one queue, from a consumer group.
func QueueRequest(code codec.Code, group, topic string, queue int, fields ...codec.Pair) *codec.Command {
	return codec.NewRequest(code, append(codec.Pairs{
		Pair("consumerGroup", group), Pair("topic", topic), codec.Int("queueId", queue),
	}, fields...)...)
}

// PullRequest returns a pull of every tag that needs no heartbeat and does not wait.
func PullRequest(topic string, queue int, offset int64) *codec.Command {
	return pull(topic, queue, offset, 0)
}

func pull(topic string, queue int, offset int64, wait time.Duration) *codec.Command {
	q := wire.Queue{Topic: topic, ID: int32(queue)}
	req := wire.PullRequest{Group: "GID_raw", Queue: q, Offset: offset, Wait: wait}.Command()
	req.Fields.Delete("bname") // as old clients name no broker
	return req
}

// EndTransaction returns the request that commits a half, or rolls it back. receipt is the reply to the half.
func EndTransaction(group string, receipt *codec.Command, commit bool) *codec.Command {
	decision := 12
	if commit {
		decision = 8
	}
	id, _ := codec.ParseOffsetID(receipt.Fields.Get("msgId")) // the broker refuses a wrong offset
	return codec.NewRequest(codec.EndTransaction,
		Pair("producerGroup", group), codec.Int("commitOrRollback", decision), codec.Int("commitLogOffset", id.Offset),
		Pair("tranStateTableOffset", receipt.Fields.Get("queueOffset")), Pair("msgId", receipt.Fields.Get("msgId")),
		Pair("fromTransactionCheck", "false"))
}
