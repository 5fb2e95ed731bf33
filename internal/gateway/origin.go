package gateway

import (
	"context"
	"net/netip"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// Origin is where a request comes from.
type Origin struct {
	Identity Identity
	Client   netip.AddrPort
	Protocol history.Protocol
	// Host is where the client reaches tminus. The id of a held message has it.
	Host netip.AddrPort
	// PickQueue gives a sharding key one of so many queues. By default that is the one that ONS gives it.
	PickQueue func(key string, queues int) int
}

// InInstance returns a topic's or a group's name with an ONS instance id in front, as ons-client 1.x sends it.
func InInstance(instance, name string) string {
	kind, rest := compat.SplitName(name)
	if instance == "" || name == "" || strings.HasPrefix(rest, instance+"%") {
		return name
	}
	return kind + instance + "%" + rest
}

// admit is [Gateway.Admit] for a request that the gateway has made of a front end's.
func (g *Gateway) admit(from Origin, req *codec.Command, broker string) (Admission, error) {
	a, err := g.Admit(req, wire.Other, broker, from.Identity, func(string, compat.Renaming) {})
	if err != nil {
		g.NoteDenied(from.Client, req.Code, err)
	}
	return a, err
}

// enter takes a request that is no send through the test's interceptor and [Gateway.Admit].
func (g *Gateway) enter(ctx context.Context, from Origin, req *codec.Command) (Admission, error) {
	if reply, err := g.runInterceptor(ctx, req); reply != nil || err != nil {
		return Admission{}, refusalOf(reply, err)
	}
	return g.admit(from, req, "")
}

// refusalOf returns the error of a call, or else the one that its reply stands for.
func refusalOf(reply *codec.Command, err error) error {
	if err != nil {
		return err
	}
	return policy.Refuse(reply.Code, policy.ReasonUpstream, "%s", reply.Remark)
}

// CheckTopic refuses a name that a front end which relays nothing must not pass on.
func (g *Gateway) CheckTopic(topic string) error {
	if err := compat.CheckName(topic); err != nil {
		return policy.Illegal(policy.ReasonTopic, "%v", err)
	}
	if compat.IsReserved(topic) || topic == compat.TemplateTopic || strings.HasPrefix(topic, "rmq_sys_") {
		return policy.Illegal(policy.ReasonTopic, "topic %s belongs to the broker; use another", topic)
	}
	return g.CheckRead([]byte(topic))
}

// reasonGroup is that of a refusal for a group's name.
const reasonGroup policy.Reason = "group"

// CheckGroup refuses a name of which a broker cannot make a retry topic.
func CheckGroup(group string) error {
	if group == "" || compat.CheckName(compat.RetryPrefix+group) != nil {
		return policy.Illegal(reasonGroup,
			"%.130q is not a group name; use 1 to 120 ASCII letters, digits and %%|_-, the instance id included", group)
	}
	if strings.HasPrefix(group, "CID_RMQ_SYS_") {
		return policy.Illegal(reasonGroup, "group %s belongs to the broker; use another", group)
	}
	return nil
}
