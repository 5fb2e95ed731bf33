package upstream

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
)

// unknownQueues bounds the queue ids taken on trust while a broker cannot be asked.
const unknownQueues = 1024

type verdictKey struct{ accessKey, broker, topic string }

// verdict is what a broker would say to a send to a topic.
type verdict struct {
	refusal     error
	read, write int32 // the numbers of queues
}

// Target is a broker, and who is sending to it.
type Target struct {
	Broker   string
	Settings compat.Settings
	Signer   compat.Credentials // needed if the broker has ACL
}

// Admit finds out whether the broker would take a send to this topic and queue,
// and creates the topic if the send would have. It returns the queue, which it
// picks if the producer left that to the broker. The error is a [*policy.Refusal].
func (c *Cluster) Admit(ctx context.Context, to Target, send *codec.Send) (int32, error) {
	v, err := c.verdict(ctx, to, send, freshFor)
	if err == nil && (v.refusal != nil || send.Queue >= max(v.read, v.write)) {
		v, err = c.verdict(ctx, to, send, recheckAfter) // the topic may have just been made, or grown
	}
	if err != nil {
		if v, err = c.benefitOfTheDoubt(ctx, to, send); err != nil {
			return 0, err
		}
	}
	switch queues := max(v.read, v.write); {
	case v.refusal != nil:
		return 0, v.refusal
	case send.Queue >= queues:
		// Code 1, as on Apache 4: a client with a stale route then tries another queue.
		return 0, &policy.Refusal{Code: codec.SystemError, Reason: policy.ReasonQueue, Remark: fmt.Sprintf(
			"request queueId[%d] is illegal: topic %s has %d queues on %s; refresh the route", send.Queue, send.Topic, queues, to.Broker)}
	case send.Queue < 0:
		return rand.Int32N(max(v.write, 1)), nil
	}
	return send.Queue, nil
}

// Admitted returns the broker's settings if [Cluster.Admit] would take the send to the queue
// that it names, by answers that are still fresh. It does not wait.
func (c *Cluster) Admitted(broker, accessKey string, send *codec.Send) (compat.Settings, bool) {
	settings, fresh := c.settings.peek(broker, freshFor)
	if !settings.ACL {
		accessKey = ""
	}
	v, known := c.verdicts.peek(verdictKey{accessKey, broker, send.Topic}, freshFor)
	return settings, fresh && known && v.refusal == nil && send.Queue >= 0 && send.Queue < max(v.read, v.write)
}

func (c *Cluster) verdict(ctx context.Context, to Target, send *codec.Send, maxAge time.Duration) (verdict, error) {
	if !to.Settings.ACL {
		to.Signer = compat.Credentials{} // the answer is the same for everybody
	}
	probe := codec.Send{Group: send.Group, Topic: send.Topic, Template: send.Template, TemplateQueues: send.TemplateQueues}
	return c.verdicts.get(ctx, verdictKey{to.Signer.AccessKey, to.Broker, send.Topic}, maxAge, func(ctx context.Context) (verdict, error) {
		if !to.Settings.ACL {
			if route, err := c.Route(ctx, probe.Topic, 0); err == nil {
				if q, ok := route.QueuesOn(to.Broker); ok {
					return verdict{read: q.Read, write: q.Write}, nil
				}
			}
		}
		return c.probe(ctx, to, probe)
	})
}

// Create makes a topic on every broker that creates topics on a first send, as far as
// they let signer. It reports whether any did.
func (c *Cluster) Create(ctx context.Context, topic string, signer compat.Credentials) bool {
	template, err := c.Route(ctx, compat.TemplateTopic, freshFor)
	if err != nil || compat.CheckName(topic) != nil {
		return false
	}
	send := codec.Send{Group: "tminus", Topic: topic, Template: compat.TemplateTopic, TemplateQueues: 4}
	if group, ok := strings.CutPrefix(topic, compat.RetryPrefix); ok {
		send.Group, send.TemplateQueues = group, 1 // ACL 1.0 checks the sender's group for these
	}
	var created atomic.Bool
	var all sync.WaitGroup
	for _, q := range template.Queues {
		all.Go(func() {
			if v, err := c.probe(ctx, Target{Broker: q.Broker, Signer: signer}, send); err == nil && v.refusal == nil {
				created.Store(true)
			}
		})
	}
	all.Wait()
	return created.Load()
}

var queueCounts = regexp.MustCompile(`readQueueNums=(\d+), writeQueueNums=(\d+)`)

// probe sends to a queue that cannot exist. The broker checks permission and creates
// the topic before it looks at the queue, so its complaint about that is a yes.
func (c *Cluster) probe(ctx context.Context, to Target, send codec.Send) (verdict, error) {
	send.Queue, send.Broker, send.BornTime, send.Body = math.MaxInt32, to.Broker, time.Now().UnixMilli(), []byte("probe")
	req := send.Command()
	to.Signer.Sign(req)
	reply, err := c.Call(ctx, to.Broker, req)
	switch {
	case err != nil:
		return verdict{}, err
	case compat.IsBusy(reply):
		return verdict{}, fmt.Errorf("it answered %d: %s", reply.Code, reply.Remark)
	case to.Signer.AccessKey != "" && compat.IsACLRefusal(reply):
		return verdict{refusal: &policy.Refusal{Code: codec.NoPermission, Reason: policy.ReasonAccount, Remark: fmt.Sprintf(
			"broker %s refuses access key %q on topic %s: %.500s", to.Broker, to.Signer.AccessKey, send.Topic, reply.Remark)}}, nil
	case reply.Code != codec.Success && !strings.Contains(reply.Remark, "request queueId["):
		return verdict{refusal: &policy.Refusal{Code: reply.Code, Reason: policy.ReasonTopic, Remark: reply.Remark}}, nil
	}
	v := verdict{read: send.TemplateQueues, write: send.TemplateQueues}
	if counts := queueCounts.FindStringSubmatch(reply.Remark); counts != nil {
		read, _ := strconv.ParseInt(counts[1], 10, 32) // only digits get here, and too many give the maximum
		write, _ := strconv.ParseInt(counts[2], 10, 32)
		v.read, v.write = int32(read), int32(write)
	}
	return v, nil
}

// benefitOfTheDoubt judges the first send to a topic on a broker that is down. The
// producer's route is older than the outage, and the name server's no longer has
// the broker. The message is safe if the broker will create the topic, or if
// another broker has it. Permission is never taken on trust.
func (c *Cluster) benefitOfTheDoubt(ctx context.Context, to Target, send *codec.Send) (verdict, error) {
	if !to.Settings.ACL {
		if route, err := c.Route(ctx, send.Topic, freshFor); to.Settings.AutoCreate || err == nil && len(route.Queues) > 0 {
			return verdict{read: unknownQueues, write: 1}, nil
		}
	}
	return verdict{}, policy.Unavailable(policy.ReasonUpstream,
		"cannot ask broker %s whether it takes this send to topic %s; try again when it is back", to.Broker, send.Topic)
}
