package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	silence     = 30 * time.Second
	busyPause   = 20 * time.Millisecond
	busyRetries = 200
	// cleanUpTimeout bounds the deletion of a run's topic.
	cleanUpTimeout = 5 * time.Second
)

// endpoint is the system under test, whatever it speaks.
type endpoint struct {
	cfg      Config
	ownTopic bool
	protocol protocol
	retried  atomic.Int64

	asked, answered atomic.Int64 // requests
}

// protocol is what remoting and gRPC do differently.
type protocol interface {
	store(ctx context.Context, m outgoing) error
	// tail returns a reader of what is stored from now on.
	tail(ctx context.Context) (reader, error)
	// measurements returns those that only this protocol has, by name.
	measurements() map[string]measurement
	close(ctx context.Context)
}

type measurement func(context.Context) (Result, error)

// reader reports each message that arrives, and when it did, until ctx ends.
type reader func(ctx context.Context, saw func(stamp, time.Time)) error

func newEndpoint(cfg Config) *endpoint {
	e := &endpoint{cfg: cfg, ownTopic: cfg.Topic == ""}
	if e.ownTopic {
		e.cfg.Topic = "tminus-bench-" + strings.ToLower(rand.Text()[:8])
	}
	e.cfg.Topic = cfg.Endpoint.Qualified(e.cfg.Topic)
	e.cfg.Group = cfg.Endpoint.Qualified(cfg.Group)
	return e
}

func connect(ctx context.Context, cfg Config) (*endpoint, error) {
	e := newEndpoint(cfg)
	if cfg.GRPC {
		return e, connectGRPC(ctx, e)
	}
	_, err := connectRemoting(ctx, e)
	return e, err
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

// deleteTopic deletes the run's topic on those brokers, where that is allowed.
func (e *endpoint) deleteTopic(ctx context.Context, c *client.Client, queues []wire.Queue) {
	for _, q := range queues {
		if q.ID == 0 {
			_, _ = c.Call(ctx, q, wire.AboutTopic(codec.DeleteTopic, q.Topic))
		}
	}
	_, _ = c.Ask(ctx, wire.AboutTopic(codec.DeleteTopicRoute, e.cfg.Topic))
}
