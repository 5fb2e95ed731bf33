package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/grpcclient"
	"github.com/tminus-mq/tminus/internal/wire/v2pb"
)

const (
	receiveBatch = 32
	// receiveWait is the least that Apache's proxy allows.
	receiveWait = 5 * time.Second
	invisible   = time.Minute
	// fillerPause is the time between messages that are sent only so that a receive gets something.
	fillerPause = 25 * time.Millisecond
	// caughtUpAfter is how long nothing old must arrive.
	caughtUpAfter = 500 * time.Millisecond
)

// measureReceives sends a stock of messages, and then takes the time until all are acknowledged.
func (e *grpcEndpoint) measureReceives(ctx context.Context) (Result, error) {
	if e.cfg.WarmUp > 0 {
		if _, err := e.drainStock(ctx, "receive: warming up", e.cfg.WarmUp); err != nil {
			return Result{}, err
		}
	}
	return e.drainStock(ctx, "receive", e.cfg.Duration)
}

func (e *grpcEndpoint) drainStock(ctx context.Context, step string, sendFor time.Duration) (Result, error) {
	read, err := e.tail(ctx)
	if err != nil {
		return Result{}, err
	}
	var sent atomic.Int64
	t := &tally{series: rand.Uint64() | 1}
	stop := e.track(step+": sending", timeShare(sendFor))
	err = e.floodFor(ctx, sendFor, t.series, &sent)
	stop()
	if err != nil || sent.Load() == 0 {
		return Result{}, err
	}

	t.seen = make([]bool, sent.Load())
	defer e.track(step, t.share)()
	e.retried.Store(0)
	start := time.Now()
	untilAcknowledged := func(ctx context.Context, saw func(stamp, time.Time)) error {
		return read(ctx, func(s stamp, _ time.Time) { saw(s, time.Now()) })
	}
	err = e.collect(ctx, t, untilAcknowledged, func(context.Context) (time.Time, error) { return start, nil })
	if missing := len(t.seen) - len(t.late); err == nil && missing > 0 {
		err = fmt.Errorf("%d of %d messages never arrived; see that no other consumer is in group %s",
			missing, len(t.seen), e.cfg.Group)
	}
	return Result{Messages: len(t.seen), PerSecond: float64(len(t.seen)) / t.latest.Sub(start).Seconds()}, err
}

// tail consumes all that the group has yet to receive, as gRPC has no way to skip it.
func (e *grpcEndpoint) tail(ctx context.Context) (reader, error) {
	if err := e.join(ctx); err != nil {
		return nil, err
	}
	defer e.track("catching up", func() float64 { return 0 })()
	filler := e.newSender(rand.Uint64() | 1)
	start := time.Now()
	var lastFiller, lastOld atomic.Int64 // since start
	both, ctx := errgroup.WithContext(ctx)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	both.Go(func() error {
		return e.consume(reading, func(s stamp, at time.Time) {
			if s.series == filler.series {
				lastFiller.Store(int64(at.Sub(start)))
			} else {
				lastOld.Store(int64(at.Sub(start)))
			}
		})
	})
	both.Go(func() error {
		defer stop()
		for n := 0; lastFiller.Load() < lastOld.Load()+int64(caughtUpAfter); n++ {
			if time.Since(start)-time.Duration(max(lastFiller.Load(), lastOld.Load())) > e.cfg.Patience {
				return fmt.Errorf("group %s has received nothing for %s; see that it has no other consumer",
					e.cfg.Group, e.cfg.Patience)
			}
			if err := filler.sendFiller(ctx, n); err != nil {
				return err
			}
		}
		return nil
	})
	return e.consume, both.Wait()
}

func (s *sender) sendFiller(ctx context.Context, n int) error {
	if err := s.send(ctx, n, time.Time{}); err != nil {
		return err
	}
	return client.Sleep(ctx, fillerPause)
}

func (e *grpcEndpoint) join(ctx context.Context) (err error) {
	if e.consuming != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	settings := grpcclient.ConsumerSettings(v2pb.ClientType_SIMPLE_CONSUMER, e.group, e.topic, grpcclient.EveryTag())
	if e.consuming, err = e.consumer.Open(ctx, settings, nil); err != nil {
		return fmt.Errorf("cannot consume in group %s; if it does not exist, name one that does with --group: %w",
			e.cfg.Group, err)
	}
	return nil
}

// received is a message that is yet to be acknowledged.
type received struct {
	message *v2pb.Message
	stamp   stamp
	at      time.Time
}

// consume is a [reader] that reports a message once it is acknowledged.
//
// It cancels no receive. Behind Apache's proxy, a cancelled one goes on waiting, and hides the next messages.
// So when ctx ends, it sends fillers until each receive has been answered.
func (e *grpcEndpoint) consume(ctx context.Context, saw func(stamp, time.Time)) error {
	lasting, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	all, calls := errgroup.WithContext(lasting)
	unacknowledged := make(chan received, e.cfg.InFlight)
	for range e.cfg.InFlight {
		all.Go(func() error { return e.acknowledge(calls, unacknowledged, saw) })
	}
	var receiving sync.WaitGroup
	for _, q := range e.queues {
		receiving.Add(1)
		all.Go(func() (err error) {
			defer receiving.Done()
			for err == nil && ctx.Err() == nil {
				err = e.receive(calls, q, unacknowledged)
			}
			return err
		})
	}
	filling, stopFilling := context.WithCancel(calls)
	defer stopFilling()
	all.Go(func() error {
		receiving.Wait()
		close(unacknowledged)
		stopFilling()
		return nil
	})

	select {
	case <-ctx.Done():
	case <-calls.Done():
	}
	late := time.AfterFunc(2*receiveWait, abandon)
	defer late.Stop()
	// If a filler cannot be sent, the receives end with their wait.
	for filler, n := e.newSender(rand.Uint64()), 0; filler.sendFiller(filling, n) == nil; {
		n++
	}
	return all.Wait()
}

func (e *grpcEndpoint) receive(ctx context.Context, q *v2pb.MessageQueue, into chan<- received) error {
	var messages []*v2pb.Message
	err := e.whileBusy(ctx, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, receiveWait+silence) // Apache's proxy needs a deadline
		defer cancel()
		messages, err = e.consumer.Take(ctx, &v2pb.ReceiveMessageRequest{
			Group: e.group, MessageQueue: q, FilterExpression: grpcclient.EveryTag(), BatchSize: receiveBatch,
			InvisibleDuration: durationpb.New(invisible), LongPollingTimeout: durationpb.New(receiveWait),
		})
		return err
	})
	now := time.Now()
	for _, m := range messages {
		r := received{message: m, stamp: readStamp(m.GetBody()), at: now}
		if !r.stamp.isOurs(m.GetSystemProperties().GetMessageId()) {
			return fmt.Errorf("topic %s has a message that no bench wrote, which is left unacknowledged; "+
				"name a topic that nothing else uses with --topic", e.cfg.Topic)
		}
		select {
		case into <- r:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func (e *grpcEndpoint) acknowledge(ctx context.Context, from <-chan received, saw func(stamp, time.Time)) error {
	for r := range from {
		e.asked.Add(1)
		err := e.whileBusy(ctx, func() error { return e.consumer.Ack(ctx, e.group, r.message) })
		e.answered.Add(1)
		if err != nil {
			return err
		}
		saw(r.stamp, r.at)
	}
	return nil
}
