package upstream

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

var queueCounts = regexp.MustCompile(`readQueueNums=(\d+), writeQueueNums=(\d+)`)

// probe asks what a broker would say to a send, and creates its topic as the send would.
func (c *Cluster) probe(ctx context.Context, to Target, send codec.Send) (verdict, error) {
	send.Broker = to.Broker
	reply, err := c.askAs(ctx, to, wire.Probe(send))
	if err != nil {
		return verdict{}, err
	}

	expected, wrongType := policy.ExpectedType(reply.Remark)
	switch {
	case wrongType && expected == "DELAY" && send.Properties.Get(codec.PropertyDelayLevel) == "":
		send.Properties = nil
		policy.MarkAsDelay(&send)
		v, err := c.probe(ctx, to, send)
		v.onlyDelays = true
		return v, err
	case wrongType:
		// The proxy also says this when it cannot ask the broker for the topic's type.
		refusal := policy.Illegal(policy.ReasonTopic,
			"Apache's proxy would refuse this message when it is due: %.300s; "+
				"send it to a topic that has message.type=DELAY", reply.Remark)
		return verdict{refusal: refusal}, c.Reach(ctx, to, send.Topic)
	case reply.Code == wire.NotLeaderForQueue:
		v, ok := c.verdictOfRoute(ctx, to.Broker, send.Topic, recheckAfter)
		if !ok || !v.static {
			v.refusal = policy.Refuse(reply.Code, policy.ReasonTopic,
				"topic %s is static on %s, and its route does not say where its queues are", send.Topic, to.Broker)
		}
		return v, nil
	case to.Signer.AccessKey != "" && compat.IsACLRefusal(reply):
		return verdict{refusal: policy.Denied("broker %s refuses access key %q on topic %s: %.500s",
			to.Broker, to.Signer.AccessKey, send.Topic, reply.Remark)}, nil
	case compat.IsACLRefusal(reply) && to.mayHaveACL():
		return verdict{refusal: policy.Illegal(policy.ReasonAccount,
			"broker %s refuses an unsigned send to topic %s: %.500s; "+
				"if it enforces ACL, put the sender's account in --acl",
			to.Broker, send.Topic, reply.Remark)}, nil
	case reply.Code != codec.Success && !wire.SaysNoSuchQueue(reply.Remark):
		return verdict{refusal: policy.Refuse(reply.Code, policy.ReasonTopic, "%s", reply.Remark)}, nil
	}

	// The complaint quotes the topic's configuration.
	v := verdict{read: send.TemplateQueues, write: send.TemplateQueues}
	v.compacted = strings.Contains(reply.Remark, "cleanup.policy=COMPACTION")
	if counts := queueCounts.FindStringSubmatch(reply.Remark); counts != nil {
		read, _ := strconv.ParseInt(counts[1], 10, 32) // only digits get here, and too many give the maximum
		write, _ := strconv.ParseInt(counts[2], 10, 32)
		v.read = int32(read)
		v.write = int32(write)
	}
	return v, nil
}

// Reach fails unless a broker answers. It asks what Apache's proxy passes on without a look at the topic.
func (c *Cluster) Reach(ctx context.Context, to Target, topic string) error {
	_, err := c.askAs(ctx, to, wire.AboutQueue(codec.GetMaxOffset, wire.Queue{Topic: topic, Broker: to.Broker}))
	return err
}

// askAs signs a request for the target's sender, and takes an answer of "busy" for none.
func (c *Cluster) askAs(ctx context.Context, to Target, req *codec.Command) (*codec.Command, error) {
	to.Signer.Sign(req)
	reply, err := c.Call(ctx, to.Broker, req)
	if err == nil && (compat.IsBusy(reply) || policy.ProxyLostBroker(reply.Remark)) {
		return nil, unwantedAnswer(to.Broker, reply)
	}
	return reply, err
}

// unwantedAnswer is the error for a reply that does not tell what was asked.
func unwantedAnswer(broker string, reply *codec.Command) error {
	return fmt.Errorf("broker %s answered %s: %.300s", broker, wire.DescribeCode(reply.Code), reply.Remark)
}
