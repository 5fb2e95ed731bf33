package upstream

import (
	"context"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// StagingGroup reads the staging topic. Every broker has this group, so none need be created.
const StagingGroup = "TOOLS_CONSUMER"

// OpenStaging makes sure that a broker has the staging topic, and lets tminus read it. Otherwise a
// commit would be lost. The error is a [*policy.Refusal].
func (c *Cluster) OpenStaging(ctx context.Context, broker string) error {
	load := func(ctx context.Context) (verdict, error) { return c.createStaging(ctx, broker) }
	v, err := c.staging.get(ctx, broker, freshFor, load)
	if err == nil && v.refusal != nil {
		v, err = c.staging.get(ctx, broker, recheckAfter, load)
	}
	if err != nil {
		return policy.Unavailable(policy.ReasonUpstream,
			"cannot ask broker %s about topic %s; try again when it is back", broker, c.cfg.Staging)
	}
	return v.refusal
}

func (c *Cluster) createStaging(ctx context.Context, broker string) (verdict, error) {
	probe := codec.Send{
		Group: "tminus", Topic: c.cfg.Staging, Broker: broker, Template: compat.TemplateTopic, TemplateQueues: 1,
	}
	// An account may be allowed one of these and not the other.
	ways := []*codec.Command{wire.CreateTopic(c.cfg.Staging, compat.TemplateTopic, 1), wire.Probe(probe)}
	for {
		reply, _, err := c.callAsTminus(ctx, broker, c.stagingPull(broker, 0, 0))
		switch {
		case err != nil:
			return verdict{}, err
		case compat.IsBusy(reply):
			return verdict{}, unwantedAnswer(broker, reply)
		case wire.IsPulled(reply.Code):
			return verdict{}, nil
		case reply.Code != codec.TopicNotExist || len(ways) == 0:
			return verdict{refusal: policy.Illegal(policy.ReasonTransaction,
				"a delay or a name in a transaction needs topic %s on broker %s, and tminus cannot create or read it: "+
					"%s: %.200s; create it, and let an account in --acl send to it and read it in group %s",
				c.cfg.Staging, broker, wire.DescribeCode(reply.Code), reply.Remark, StagingGroup)}, nil
		}
		if _, _, err := c.callAsTminus(ctx, broker, ways[0]); err != nil {
			return verdict{}, err
		}
		ways = ways[1:]
	}
}

func (c *Cluster) stagingPull(broker string, offset int64, wait time.Duration) *codec.Command {
	queue := wire.Queue{Topic: c.cfg.Staging, Broker: broker}
	return wire.PullRequest{Group: StagingGroup, Queue: queue, Offset: offset, Wait: wait}.Command()
}

// Stage sends a half to the staging topic, and returns the broker's reply.
func (c *Cluster) Stage(ctx context.Context, half *codec.Send) (*codec.Command, error) {
	reply, _, err := c.callAsTminus(ctx, half.Broker, half.Command())
	return reply, err
}

// ReadStaging pulls the halves that have been committed. It also returns the connection that answered.
func (c *Cluster) ReadStaging(
	ctx context.Context, broker string, offset int64, wait time.Duration,
) (wire.Pulled, *client.Conn, error) {
	reply, conn, err := c.callAsTminus(ctx, broker, c.stagingPull(broker, offset, wait))
	if err != nil {
		return wire.Pulled{}, nil, err
	}
	if !wire.IsPulled(reply.Code) {
		return wire.Pulled{}, nil, &client.Refusal{What: "a pull from " + c.cfg.Staging, Reply: reply}
	}
	pulled, err := wire.ParsePulled(reply)
	return pulled, conn, err
}
