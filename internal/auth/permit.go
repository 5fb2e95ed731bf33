package auth

import (
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

type rights uint8

const (
	pub rights = 1 << iota
	sub
)

func (r rights) String() string { return [...]string{"DENY", "PUB", "SUB", "PUB or SUB"}[r] }

// need is what a request needs of the names that it carries: any one of these rights.
type need struct{ topic, group rights }

var needs = map[wire.Access]need{
	wire.Producing:  {topic: pub},
	wire.Consuming:  {topic: sub, group: sub},
	wire.Inspecting: {topic: pub | sub, group: pub | sub},
}

// Permit checks a request whose names are as the broker will see them. The error is a [*policy.Refusal].
func (c Caller) Permit(req *codec.Command) error {
	if c.limits == nil {
		return nil
	}
	request := wire.Describe(req.Code)
	if request.Access == wire.Admins && !c.limits.admin {
		return policy.Denied("request %d is for admins, and access key %q is not one", req.Code, c.AccessKey)
	}
	n, named := needs[request.Access]
	if !named {
		return nil
	}
	isReply := request.Kind == wire.Reply
	if isReply || request.Kind == wire.Send {
		_, field, _ := codec.SendFieldNames(req.Code)
		topic := req.Fields.Get(field)
		if isReply && strings.HasSuffix(topic, "_REPLY_TOPIC") { // a broker stores a reply in whatever topic it names
			return nil
		}
		return c.MayPublish(topic)
	}

	for _, f := range req.Fields {
		if err := c.onName(f.Name, f.Value, n); err != nil {
			return err
		}
	}
	return c.permitBody(req, n)
}

// permitBody checks the names in a JSON body. A producer's group needs no permission.
func (c Caller) permitBody(req *codec.Command, n need) error {
	if len(req.Body) == 0 {
		return nil
	}
	var refusal error
	err := codec.VisitValues(req.Body, func(path []string, value string) {
		if refusal != nil || len(path) == 0 {
			return
		}
		if req.Code != codec.Heartbeat || !codec.SameKey(path[0], "producerDataSet") {
			refusal = c.onName(path[len(path)-1], value, n)
		}
	})
	if err != nil {
		return policy.Denied("the request of access key %q cannot be checked: %v", c.AccessKey, err)
	}
	return refusal
}

// onName checks a value, if its key makes it a topic or a group.
func (c Caller) onName(key, name string, n need) error {
	switch {
	case name == "":
	case codec.SameKey(key, "$ref"):
		return policy.Denied("the request of access key %q cannot be checked, as it has a $ref", c.AccessKey)
	case codec.SameKey(key, "topic"):
		return c.onTopic(name, n.topic)
	case codec.SameKey(key, "topicList"):
		for topic := range strings.SplitSeq(name, ";") {
			if err := c.onName("topic", topic, n); err != nil {
				return err
			}
		}
	case codec.SameKey(key, wire.FieldConsumerGroup), codec.SameKey(key, "group"), codec.SameKey(key, "groupName"):
		return c.onGroup(name, n.group)
	}
	return nil
}

// MayPublish checks a send to a topic, or its creation.
func (c Caller) MayPublish(topic string) error {
	// Clients write traces on their own account, and Apache lets any account do so.
	if topic == "RMQ_SYS_TRACE_TOPIC" || strings.HasPrefix(topic, "rmq_sys_TRACE_DATA_") {
		return nil
	}
	return c.onTopic(topic, pub)
}

// MayRead checks a look at one of a topic's messages.
func (c Caller) MayRead(topic string) error { return c.onTopic(topic, sub) }

// onTopic takes a retry topic for its group: consumers both read it and resend to it.
func (c Caller) onTopic(topic string, want rights) error {
	if group, ok := strings.CutPrefix(topic, compat.RetryPrefix); ok {
		return c.onGroup(group, sub)
	}
	if c.limits != nil && c.limits.topics.on(topic)&want == 0 {
		return policy.Denied("access key %q has no %s permission on topic %.255q; add it to its topicPerms",
			c.AccessKey, want, topic)
	}
	return nil
}

func (c Caller) onGroup(group string, want rights) error {
	if c.limits != nil && want != 0 && c.limits.groups.on(group)&want == 0 {
		return policy.Denied("access key %q has no %s permission on group %.255q; add it to its groupPerms",
			c.AccessKey, want, group)
	}
	return nil
}
