package upstream

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// versionRecall is the ordinal of 5.3.2, the first release that knows request 370.
const versionRecall = 477

// A question is a request that a broker checks against its ACL, and then cannot carry out.
// So it changes nothing, and the broker's complaint shows that the account was allowed.
type question struct {
	action  string // for messages, such as "a look-up"
	request *codec.Command
	// allowed has parts of the remarks that a broker gives only after its ACL has passed the request.
	allowed []string
}

// MayView asks whether a broker would let an account look up a message of a topic.
// The error is a [*policy.Refusal].
func (c *Cluster) MayView(ctx context.Context, broker, topic string, signer compat.Credentials) error {
	return c.checkPermission(ctx, broker, topic, signer, viewQuestion)
}

// MayRecall asks whether a broker would let an account recall a message of a topic.
// The error is a [*policy.Refusal].
func (c *Cluster) MayRecall(ctx context.Context, broker, topic string, signer compat.Credentials) error {
	return c.checkPermission(ctx, broker, topic, signer, recallQuestion)
}

// viewQuestion looks up an offset that no log reaches.
func viewQuestion(topic string, _ Target) question {
	offset := codec.Int("offset", int64(math.MaxInt64))
	return question{
		action:  "a look-up",
		request: wire.AboutTopic(codec.ViewMessage, topic, offset),
		allowed: []string{"can not find message by the offset"},
	}
}

// recallQuestion recalls by a handle that names nothing. A recall needs the same permission
// as a send, so a broker that has no recalls gets a send to a queue that cannot exist. So
// does Apache's proxy, whose version does not tell whether its brokers have recalls.
func recallQuestion(topic string, to Target) question {
	if to.Settings.Version >= versionRecall && !to.Settings.Proxy {
		return question{
			action:  "a recall",
			request: wire.AboutTopic(codec.RecallMessage, topic, wire.Field("recallHandle", "none")),
			allowed: []string{"recall failed", "recall handle is invalid"},
		}
	}
	send := codec.Send{
		Group: "tminus", Topic: topic, Broker: to.Broker,
		Template: topic, TemplateQueues: 1, // a topic that is its own template is not created
	}
	return question{
		action:  "a recall",
		request: wire.Probe(send),
		allowed: []string{
			wire.NoSuchQueue, "sending message is forbidden", "not exist, apply first", "the expected type is",
		},
	}
}

// checkPermission keeps a broker's ACL in force where tminus answers in its place. The answer is
// not cached, so a revocation applies at once, and nothing is allowed while the broker is silent.
func (c *Cluster) checkPermission(
	ctx context.Context, broker, topic string, signer compat.Credentials, build func(string, Target) question,
) error {
	settings, err := c.Settings(ctx, broker)
	switch {
	case err != nil:
		return policy.Unavailable(policy.ReasonUpstream,
			"broker %s has never answered, so it is unknown whether it enforces ACL; try again when it is up", broker)
	case !settings.ACL:
		return nil
	case signer.AccessKey == "":
		return policy.Denied("broker %s enforces ACL, so tminus needs the caller's account "+
			"to answer for its held messages; put it in --acl", broker)
	}

	q := build(topic, Target{Broker: broker, Settings: settings})
	signer.Sign(q.request)
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	reply, err := c.Call(ctx, broker, q.request)
	switch {
	case err != nil:
	case q.wasAllowed(reply):
		return nil
	case compat.IsACLRefusal(reply):
		return policy.Denied("broker %s refuses %s by access key %q on topic %s: %.500s",
			broker, q.action, signer.AccessKey, topic, reply.Remark)
	case reply.Code == codec.NotSupported: // Apache's proxy has no look-ups
		return policy.Refuse(reply.Code, policy.ReasonUpstream,
			"broker %s enforces ACL and does not support %s; use `tminus pending`", broker, q.action)
	default:
		err = fmt.Errorf("it answered %s: %.200s", wire.DescribeCode(reply.Code), reply.Remark)
	}
	return policy.Unavailable(policy.ReasonUpstream,
		"cannot learn from broker %s whether it allows %s by access key %q (%v); try again, or use `tminus pending`",
		broker, q.action, signer.AccessKey, err)
}

// wasAllowed goes by the remark, because code 16 also means "recalls are turned off" and
// "this broker is read-only". Each remark has a space, so a topic's name cannot imitate one.
func (q question) wasAllowed(reply *codec.Command) bool {
	return slices.ContainsFunc(q.allowed, func(part string) bool { return strings.Contains(reply.Remark, part) })
}
