package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/upstream"
)

const (
	silence        = 30 * time.Second
	templateQueues = 4
)

// endpoint is the system under test.
type endpoint struct {
	cfg      Config
	ownTopic bool
	// Each direction has its own connections, as a producer and a consumer would.
	sending, reading *upstream.Client

	brokers []broker
	queues  []queue
	retried atomic.Int64

	asked, answered atomic.Int64
}

type broker struct{ name, addr string }

type queue struct {
	broker
	id int32
}

func connect(ctx context.Context, cfg Config) (_ *endpoint, err error) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	e := &endpoint{cfg: cfg, ownTopic: cfg.Topic == ""}
	if e.ownTopic {
		e.cfg.Topic = "tminus-bench-" + strings.ToLower(rand.Text()[:8])
	}
	e.cfg.Topic, e.cfg.Group = cfg.Endpoint.Qualified(e.cfg.Topic), cfg.Endpoint.Qualified(cfg.Group)
	e.sending, e.reading = upstream.NewClient(cfg.Endpoint), upstream.NewClient(cfg.Endpoint)
	if err = e.findQueues(ctx); err == nil {
		err = e.prime(ctx)
	}
	if err != nil {
		e.close(ctx)
		return nil, err
	}
	return e, nil
}

func (e *endpoint) call(ctx context.Context, c *upstream.Client, addr string, req *codec.Command) (*codec.Command, error) {
	e.asked.Add(1)
	defer e.answered.Add(1)
	return c.Call(ctx, addr, req)
}

// watchForSilence gives up on an endpoint that owes answers and gives none. A time-out for
// each request would be a good part of the load's own cost.
func (e *endpoint) watchForSilence(ctx context.Context, giveUp context.CancelCauseFunc) {
	for {
		asked, answered := e.asked.Load(), e.answered.Load()
		if sleep(ctx, silence) != nil {
			return
		} else if asked > answered && e.answered.Load() == answered {
			giveUp(fmt.Errorf("the endpoint has answered nothing for %s", silence))
		}
	}
}

func refused(what string, reply *codec.Command) error {
	return fmt.Errorf("%s was answered with code %d: %.300q", what, reply.Code, reply.Remark)
}

func (e *endpoint) topicField() codec.Pair { return codec.Pair{Name: "topic", Value: e.cfg.Topic} }

// findQueues falls back on the template's route, as a producer does for a new topic.
func (e *endpoint) findQueues(ctx context.Context) error {
	reply, err := e.reading.Ask(ctx, codec.NewRequest(codec.GetRoute, e.topicField()))
	isNew := err == nil && reply.Code == codec.TopicNotExist
	if isNew {
		reply, err = e.reading.Ask(ctx, codec.NewRequest(codec.GetRoute, codec.Pair{Name: "topic", Value: compat.TemplateTopic}))
	}
	switch {
	case err != nil:
		return err
	case reply.Code == codec.TopicNotExist:
		return fmt.Errorf("topic %s does not exist, and no broker creates topics; name one that does with --topic", e.cfg.Topic)
	case reply.Code != codec.Success:
		return refused("the route look-up", reply)
	}
	route, err := codec.ParseRoute(reply.Body)
	if err != nil {
		return err
	}
	for _, b := range route.Brokers {
		q, _ := route.QueuesOn(b.Name)
		count := min(q.Read, q.Write)
		if isNew {
			count = min(count, templateQueues)
		}
		if addr := b.Addrs[codec.MasterID]; addr != "" && q.Perm&codec.PermWrite != 0 {
			e.brokers = append(e.brokers, broker{b.Name, addr})
			for id := range count {
				e.queues = append(e.queues, queue{broker{b.Name, addr}, id})
			}
		}
	}
	if len(e.queues) == 0 {
		return fmt.Errorf("topic %s has no writable queue; name another with --topic", e.cfg.Topic)
	}
	return nil
}

// prime creates the topic on every broker, and finds the level table if it is needed.
func (e *endpoint) prime(ctx context.Context) error {
	s := e.newSender(0)
	for n := range e.queues {
		if err := s.send(ctx, n, time.Time{}); err != nil {
			return err
		}
	}
	if e.cfg.Property != codec.PropertyDelayLevel || e.cfg.Levels != nil {
		return nil
	}
	reply, err := e.call(ctx, e.reading, e.brokers[0].addr, codec.NewRequest(codec.GetBrokerConfig))
	if err != nil {
		return err
	}
	if e.cfg.Levels = compat.ParseSettings(reply).Levels; e.cfg.Levels == nil {
		return errors.New("the broker does not tell its level table; give it with --levels")
	}
	return nil
}

// close deletes a topic of the run's own, where that is allowed.
func (e *endpoint) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if e.ownTopic && len(e.brokers) > 0 {
		for _, b := range e.brokers {
			_, _ = e.reading.Call(ctx, b.addr, codec.NewRequest(codec.DeleteTopic, e.topicField()))
		}
		_, _ = e.reading.Ask(ctx, codec.NewRequest(codec.DeleteTopicRoute, e.topicField()))
	}
	e.sending.Close()
	e.reading.Close()
}
