package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	silence        = 30 * time.Second
	busyPause      = 20 * time.Millisecond
	templateQueues = 4
)

// endpoint is the system under test.
type endpoint struct {
	cfg      Config
	ownTopic bool
	// Each direction has its own connections, as a producer and a consumer would.
	sending, reading *client.Client

	queues  []wire.Queue
	retried atomic.Int64

	asked, answered atomic.Int64 // requests
}

func connect(ctx context.Context, cfg Config) (_ *endpoint, err error) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	e := &endpoint{cfg: cfg, ownTopic: cfg.Topic == ""}
	if e.ownTopic {
		e.cfg.Topic = "tminus-bench-" + strings.ToLower(rand.Text()[:8])
	}
	e.cfg.Topic = cfg.Endpoint.Qualified(e.cfg.Topic)
	e.cfg.Group = cfg.Endpoint.Qualified(cfg.Group)
	e.reading = client.New(cfg.Endpoint, client.Options{})
	e.sending = client.New(cfg.Endpoint, client.Options{Retry: client.Retry{
		Times: 200, MinPause: busyPause, MaxPause: busyPause, AnySend: true, Count: func() { e.retried.Add(1) },
	}})
	if err = e.findQueues(ctx); err == nil {
		err = e.prime(ctx)
	}
	if err != nil {
		e.close(ctx)
		return nil, err
	}
	return e, nil
}

// watchForSilence gives up on an endpoint that owes answers and gives none. A time-out for
// each request would be a good part of the load's own cost.
func (e *endpoint) watchForSilence(ctx context.Context, giveUp context.CancelCauseFunc) {
	for {
		asked, answered := e.asked.Load(), e.answered.Load()
		if client.Sleep(ctx, silence) != nil {
			return
		} else if asked > answered && e.answered.Load() == answered {
			giveUp(fmt.Errorf("the endpoint has answered nothing for %s", silence))
		}
	}
}

// findQueues falls back on the template's route, as a producer does for a new topic.
func (e *endpoint) findQueues(ctx context.Context) error {
	routeRequest := wire.AboutTopic(codec.GetRoute, e.cfg.Topic)
	route, err := e.reading.Brokers(ctx, routeRequest)
	isNew := err == nil && len(route.Brokers) == 0
	if isNew {
		routeRequest = wire.AboutTopic(codec.GetRoute, compat.TemplateTopic)
		route, err = e.reading.Brokers(ctx, routeRequest)
	}
	if err == nil {
		_, err = e.sending.Brokers(ctx, routeRequest)
	}
	if err != nil {
		return err
	}
	if len(route.Brokers) == 0 {
		return fmt.Errorf("topic %s does not exist, and no broker creates topics; name one that does with --topic",
			e.cfg.Topic)
	}
	e.queues = slices.DeleteFunc(client.Queues(route, e.cfg.Topic, codec.PermWrite), func(q wire.Queue) bool {
		return e.sending.MasterAddr(q.Broker) == "" || isNew && q.ID >= templateQueues
	})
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
	settings, err := e.reading.Settings(ctx, e.queues[0])
	if err != nil {
		return err
	}
	e.cfg.Levels = settings.Levels
	if e.cfg.Levels == nil {
		return errors.New("the broker does not tell its level table; give it with --levels")
	}
	return nil
}

// close deletes a topic of the run's own, where that is allowed.
func (e *endpoint) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if e.ownTopic && len(e.queues) > 0 {
		for _, q := range e.queues {
			if q.ID == 0 {
				_, _ = e.reading.Call(ctx, q, wire.AboutTopic(codec.DeleteTopic, q.Topic))
			}
		}
		_, _ = e.reading.Ask(ctx, wire.AboutTopic(codec.DeleteTopicRoute, e.cfg.Topic))
	}
	e.sending.Close()
	e.reading.Close()
}
