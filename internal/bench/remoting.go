package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

const templateQueues = 4

// remotingEndpoint is an endpoint that is reached as RocketMQ 4's clients reach it.
type remotingEndpoint struct {
	*endpoint
	// Each direction has its own connections, as a producer and a consumer would.
	sending, reading *client.Client
	queues           []wire.Queue
}

func connectRemoting(ctx context.Context, to *endpoint) (_ *remotingEndpoint, err error) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	e := &remotingEndpoint{endpoint: to}
	e.protocol = e
	e.reading = client.New(e.cfg.Endpoint, client.Options{})
	e.sending = client.New(e.cfg.Endpoint, client.Options{Retry: client.Retry{
		Times: busyRetries, MinPause: busyPause, MaxPause: busyPause, AnySend: true, Count: func() { e.retried.Add(1) },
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

func (e *remotingEndpoint) measurements() map[string]measurement {
	return map[string]measurement{Pull: e.measurePulls, Burst: e.measureBurst}
}

// findQueues falls back on the template's route, as a producer does for a new topic.
func (e *remotingEndpoint) findQueues(ctx context.Context) error {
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
func (e *remotingEndpoint) prime(ctx context.Context) error {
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

func (e *remotingEndpoint) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	if e.ownTopic && len(e.queues) > 0 {
		e.deleteTopic(ctx, e.reading, e.queues)
	}
	e.sending.Close()
	e.reading.Close()
}

func (e *remotingEndpoint) store(ctx context.Context, m outgoing) error {
	q := e.queues[m.number%len(e.queues)]
	properties := codec.Pairs{{Name: codec.PropertyUniqueKey, Value: m.id}}
	if !m.due.IsZero() {
		properties = append(properties, m.ask)
	}
	_, err := e.sending.Send(ctx, q, &codec.Send{
		Group: e.cfg.Group, Topic: e.cfg.Topic, Template: compat.TemplateTopic, TemplateQueues: templateQueues,
		Broker: q.Broker, Queue: q.ID, BornTime: m.born.UnixMilli(), Properties: properties, Body: m.body,
	})
	return err
}

// ends returns each queue's next offset.
func (e *remotingEndpoint) ends(ctx context.Context) ([]int64, error) {
	offsets := make([]int64, len(e.queues))
	asking, ctx := errgroup.WithContext(ctx)
	for i, q := range e.queues {
		asking.Go(func() (err error) {
			e.asked.Add(1)
			defer e.answered.Add(1)
			offsets[i], err = e.reading.MaxOffset(ctx, q)
			return err
		})
	}
	return offsets, asking.Wait()
}

// settledEnds waits for them to stand still: a broker shows a message in its queue
// a moment after it has acknowledged it.
func (e *remotingEndpoint) settledEnds(ctx context.Context) (ends []int64, err error) {
	for range 50 {
		before := ends
		if ends, err = e.ends(ctx); err != nil || slices.Equal(ends, before) {
			return ends, err
		}
		if err := client.Sleep(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("something else is writing to topic %s; name a quiet one with --topic", e.cfg.Topic)
}

// pull makes one long poll, and returns the offset for the next.
func (e *remotingEndpoint) pull(ctx context.Context, q wire.Queue, offset int64, saw func(body []byte)) (int64, error) {
	e.asked.Add(1)
	pulled, err := e.reading.Pull(ctx,
		wire.PullRequest{Group: e.cfg.Group, Queue: q, Offset: offset, Wait: 10 * time.Second})
	e.answered.Add(1)
	if err != nil {
		return 0, err
	}
	for rest := pulled.Records; len(rest) > 0; {
		var record codec.RawRecord
		if record, rest, err = codec.NextRecord(rest); err != nil {
			return 0, err
		}
		saw(record.Decode().Body)
	}
	return pulled.Next, nil
}

func (e *remotingEndpoint) tail(ctx context.Context) (reader, error) {
	from, err := e.ends(ctx)
	return e.readerFrom(from), err
}

func (e *remotingEndpoint) readerFrom(offsets []int64) reader {
	return func(ctx context.Context, saw func(stamp, time.Time)) error { return e.follow(ctx, offsets, saw) }
}

// follow reads every queue from the given offsets with long polls, until ctx ends.
func (e *remotingEndpoint) follow(ctx context.Context, from []int64, saw func(stamp, time.Time)) error {
	readers, reading := errgroup.WithContext(ctx)
	for i, q := range e.queues {
		readers.Go(func() (err error) {
			for offset := from[i]; err == nil; {
				offset, err = e.pull(reading, q, offset, func(body []byte) { saw(readStamp(body), time.Now()) })
			}
			return err
		})
	}
	if err := readers.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
