package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

const (
	// stampSize is the start of each body: the series, the message's number, and its due time.
	stampSize = 24
)

type stamp struct {
	series uint64 // tells one measurement's messages from all others on the topic
	number int
	due    time.Time
}

func readStamp(body []byte) (s stamp) {
	if len(body) >= stampSize {
		be := binary.BigEndian
		s = stamp{
			series: be.Uint64(body), number: int(be.Uint64(body[8:])), due: time.Unix(0, int64(be.Uint64(body[16:]))),
		}
	}
	return s
}

// isOurs reports whether a message's id begins with its series, as that of every run does.
func (s stamp) isOurs(id string) bool {
	series, err := strconv.ParseUint(id[:min(len(id), 16)], 16, 64)
	return err == nil && series == s.series
}

// outgoing is a message to send.
type outgoing struct {
	number    int
	id        string
	born, due time.Time  // due is zero for a plain message
	ask       codec.Pair // the property that names due
	body      []byte
}

// sender makes one send at a time.
type sender struct {
	*endpoint
	series uint64
	prefix string // of its messages' ids
	body   []byte
}

func (e *endpoint) newSender(series uint64) *sender {
	return &sender{endpoint: e, series: series, prefix: fmt.Sprintf("%016X1", series), body: make([]byte, e.cfg.Size)}
}

// noise is what bodies are cut from, at random. It is far larger than any compressor's window.
var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 4*maxSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
})

// ask returns the property for a delay until about due, and the earliest time at
// which a message sent with it may then arrive.
func (e *endpoint) ask(due, now time.Time) (codec.Pair, time.Time) {
	wait := max(due.Sub(now), time.Millisecond)
	roundUp := func(unit time.Duration) (codec.Pair, time.Time) {
		n := (wait + unit - 1) / unit
		// An endpoint may read the arrival time in whole milliseconds, rounded down.
		return codec.Int(e.cfg.Property, int64(n)), now.Truncate(time.Millisecond).Add(n * unit)
	}
	switch e.cfg.Property {
	case codec.PropertyDelayLevel:
		level, _ := e.cfg.Levels.Covering(wait)
		return codec.Int(e.cfg.Property, level), now.Truncate(time.Millisecond).Add(e.cfg.Levels.Duration(level))
	case compat.PropertyDelaySeconds:
		return roundUp(time.Second)
	case compat.PropertyDelayMillis:
		return roundUp(time.Millisecond)
	}
	return codec.Int(e.cfg.Property, delay.DueAt(due)), time.UnixMilli(delay.DueAt(due))
}

// send stores message n, delayed unless due is zero. Its body does not compress.
func (s *sender) send(ctx context.Context, n int, due time.Time) error {
	// As in real clients, the id is a fixed prefix and a counter.
	m := outgoing{number: n, id: s.prefix + strconv.FormatInt(1<<60+int64(n), 16)[1:], born: time.Now(), body: s.body}
	if !due.IsZero() {
		m.ask, m.due = s.ask(due, m.born)
	}
	be := binary.BigEndian
	be.AppendUint64(be.AppendUint64(be.AppendUint64(s.body[:0], s.series), uint64(n)), uint64(m.due.UnixNano()))
	copy(s.body[stampSize:], noise()[rand.IntN(3*maxSize):])
	s.asked.Add(1)
	defer s.answered.Add(1)
	return s.protocol.store(ctx, m)
}

// flood keeps sends in flight until stop closes or next says no, and counts them in
// sent. next gets a message's number and returns its due time. Numbers have no gaps.
func (e *endpoint) flood(ctx context.Context, series uint64, sent *atomic.Int64, stop <-chan struct{},
	next func(ctx context.Context, n int) (time.Time, bool),
) error {
	var numbers atomic.Int64
	senders, ctx := errgroup.WithContext(ctx)
	for range e.cfg.InFlight {
		senders.Go(func() error {
			for s := e.newSender(series); ; sent.Add(1) {
				select {
				case <-stop:
					return ctx.Err()
				default:
				}
				n := int(numbers.Add(1) - 1)
				due, ok := next(ctx, n)
				if !ok {
					return ctx.Err()
				}
				if err := s.send(ctx, n, due); err != nil {
					return err
				}
			}
		})
	}
	return senders.Wait()
}

func (e *endpoint) measureSends(ctx context.Context) (Result, error) {
	return e.timed("send", func(d time.Duration, sent *atomic.Int64) error {
		return e.floodFor(ctx, d, rand.Uint64(), sent)
	})
}

// floodFor sends plain messages for that long.
func (e *endpoint) floodFor(ctx context.Context, d time.Duration, series uint64, sent *atomic.Int64) error {
	sending, enough := context.WithTimeout(ctx, d)
	defer enough()
	return e.flood(ctx, series, sent, sending.Done(),
		func(context.Context, int) (time.Time, bool) { return time.Time{}, true })
}

// timed takes the rate of work that counts its messages, after a run to warm up.
func (e *endpoint) timed(step string, work func(time.Duration, *atomic.Int64) error) (Result, error) {
	run := func(step string, d time.Duration) (Result, error) {
		defer e.track(step, timeShare(d))()
		var count atomic.Int64
		start := time.Now()
		err := work(d, &count)
		return Result{Messages: int(count.Load()), PerSecond: float64(count.Load()) / time.Since(start).Seconds()}, err
	}
	if _, err := run(step+": warming up", e.cfg.WarmUp); err != nil {
		return Result{}, err
	}
	e.retried.Store(0)
	return run(step, e.cfg.Duration)
}
