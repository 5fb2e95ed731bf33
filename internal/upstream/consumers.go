package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// PollWait is the longest that a consumer's pull may ask its broker to wait.
	PollWait = 15 * time.Second
	// PollTimeout is longer, since a broker looks only every 5 s whether a wait is over.
	PollTimeout = 25 * time.Second
)

// CallForGroup makes a request that all consumers of a group share. It is signed by the account with
// that key, or else by any that the broker allows. It also returns the connection that answered.
func (c *Cluster) CallForGroup(
	ctx context.Context, accessKey, broker string, req *codec.Command,
) (*codec.Command, *client.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, PollTimeout)
	defer cancel()
	return c.callAsAnyone(ctx, c.polls, accessKey, broker, req)
}

type readerKey struct{ accessKey, broker, group, topic string }

// MayConsume keeps a broker's ACL in force, although consumers share their pulls. An answer is kept
// for 30 s. The error is a [*policy.Refusal]. Its code is 14 if the broker has never been able to tell.
func (c *Cluster) MayConsume(ctx context.Context, broker, group, topic string, signer compat.Credentials) error {
	unknown := func() error {
		return policy.Unavailable(policy.ReasonUpstream,
			"cannot ask broker %s whether group %s may read topic %s; try again when it is back", broker, group, topic)
	}
	ctx = c.withoutWaitingFor(ctx, broker)
	settings, err := c.Settings(ctx, broker)
	switch {
	case err != nil:
		return unknown()
	case isOpen(settings):
		return nil
	case settings.ACL && signer.AccessKey == "":
		return policy.Denied("broker %s enforces ACL, so tminus needs the consumer's account; put it in --acl", broker)
	}

	key := readerKey{accessKey: signer.AccessKey, broker: broker, group: group, topic: topic}
	load := func(ctx context.Context) (verdict, error) { return c.askToConsume(ctx, key, signer) }
	v, err := c.readers.get(ctx, key, freshFor, load)
	if err == nil && v.refusal != nil {
		v, err = c.readers.get(ctx, key, recheckAfter, load)
	}
	if err != nil {
		return unknown()
	}
	return v.refusal
}

// isOpen reports whether a broker is known to check no accounts. Apache's proxy tells no settings, but is tried.
func isOpen(s compat.Settings) bool { return !s.ACL && (s.Levels != nil || s.Proxy) }

// withoutWaitingFor returns a context that has ended, if a broker is in trouble. Caches then give what they have.
func (c *Cluster) withoutWaitingFor(ctx context.Context, broker string) context.Context {
	if c.Trouble(broker) == nil {
		return ctx
	}
	ended, end := context.WithCancel(ctx)
	end()
	return ended
}

// askToConsume pulls from a queue that cannot exist. The broker checks its ACL before it looks at the queue.
func (c *Cluster) askToConsume(ctx context.Context, key readerKey, signer compat.Credentials) (verdict, error) {
	nowhere := wire.Queue{Topic: key.topic, Broker: key.broker, ID: math.MaxInt32}
	req := wire.PullRequest{Group: key.group, Queue: nowhere}.Command()
	signer.Sign(req)
	reply, err := c.Call(ctx, key.broker, req)
	switch {
	case err != nil:
		return verdict{}, err
	case strings.Contains(reply.Remark, "] is illegal, topic") || strings.HasSuffix(reply.Remark, "is forbidden"):
		return verdict{}, nil // the second is a broker or a topic that is closed to everybody
	case compat.IsACLRefusal(reply):
		return verdict{refusal: policy.Denied("broker %s does not let access key %q read topic %s in group %s: %.500s",
			key.broker, key.accessKey, key.topic, key.group, reply.Remark)}, nil
	case reply.Code == wire.NoGroup || reply.Code == codec.TopicNotExist:
		return verdict{}, nil // these too come after the ACL, and the real pull reports them
	}
	return verdict{}, unwantedAnswer(key.broker, reply)
}

type filterKey struct {
	broker string
	sum    [sha256.Size]byte
}

// CheckFilter returns a broker's refusal of a pull's SQL filter, or nil. A broker serves a pull whose filter
// it cannot read, and gives it every message.
func (c *Cluster) CheckFilter(ctx context.Context, accessKey string, p *wire.PullRequest) (*codec.Command, error) {
	key := filterKey{broker: p.Queue.Broker, sum: sha256.Sum256([]byte(p.Filter.Expression))}
	req := p.CheckFilter()
	return c.filters.get(ctx, key, freshFor, func(ctx context.Context) (*codec.Command, error) {
		reply, _, err := c.callAsAnyone(ctx, c.polls, accessKey, key.broker, req)
		switch {
		case err != nil:
			return nil, err
		case compat.IsBusy(reply):
			return nil, unwantedAnswer(key.broker, reply)
		case reply.Code != wire.BadSubscription: // the pull meets any other trouble too
			return nil, nil
		}
		return reply.Reply(reply.Code, wire.Short(reply.Remark)), nil
	})
}

// Group is what a broker knows of a consumer group.
type Group struct {
	MaxRetries  int32 `json:"retryMaxTimes"`
	RetryQueues int32 `json:"retryQueueNums"`
	Ordered     bool  `json:"consumeMessageOrderly"`
}

// DefaultGroup is what a broker creates.
var DefaultGroup = Group{MaxRetries: 16, RetryQueues: 1}

// groupKey has no group for a 4.x broker, which tells only of all its groups together.
type groupKey struct{ broker, group string }

// Group returns a group's settings, which are at most 30 s old if the broker is up. A group that the
// broker does not have, or will not tell of, has the defaults. It may have just been created, so an answer
// that lacks it is used only for unknownFor.
func (c *Cluster) Group(ctx context.Context, accessKey, broker, name string, unknownFor time.Duration) (Group, error) {
	ctx = c.withoutWaitingFor(ctx, broker)
	settings, err := c.Settings(ctx, broker)
	if err != nil {
		return Group{}, err
	}
	key := groupKey{broker: broker}
	if settings.Version >= compat.Version5 {
		key.group = name
	}
	load := func(ctx context.Context) (map[string]Group, error) { return c.readGroups(ctx, accessKey, key) }
	groups, err := c.groups.get(ctx, key, freshFor, load)
	if _, known := groups[name]; err == nil && !known && groups != nil {
		groups, err = c.groups.get(ctx, key, unknownFor, load)
	}
	if group, known := groups[name]; known {
		return group, nil
	}
	return DefaultGroup, err
}

// readGroups returns the last answer, or nil, if the broker will not tell.
func (c *Cluster) readGroups(ctx context.Context, accessKey string, key groupKey) (map[string]Group, error) {
	req := codec.NewRequest(wire.GetGroupConfigs)
	if key.group != "" {
		req = codec.NewRequest(wire.GetGroupConfig, wire.Field("group", key.group))
	}
	reply, _, err := c.callAsAnyone(ctx, c.polls, accessKey, key.broker, req)
	switch {
	case err != nil:
		return nil, err
	case compat.IsBusy(reply):
		return nil, unwantedAnswer(key.broker, reply)
	case reply.Code == wire.NoGroup || strings.Contains(reply.Remark, "No group in this broker"):
		return map[string]Group{}, nil
	case reply.Code != codec.Success:
		c.cfg.Logger.Warn("a broker does not tell a group's settings, so the last ones or the defaults count; "+
			"name an ordered group in --ordered-groups", "broker", key.broker, "group", key.group,
			"code", int(reply.Code), "remark", reply.Remark)
		last, _ := c.groups.peek(key)
		return last, nil
	case key.group != "":
		group := DefaultGroup
		err := json.Unmarshal(reply.Body, &group)
		return map[string]Group{key.group: group}, err
	}
	var all struct {
		Groups map[string]Group `json:"subscriptionGroupTable"`
	}
	err = json.Unmarshal(reply.Body, &all)
	return all.Groups, err
}
