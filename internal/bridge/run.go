package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/internal/client"
)

const (
	checkpointPeriod = time.Second
	// surveyPeriod is how often routes are read again, for new queues and for masters that have moved.
	surveyPeriod = 10 * time.Second
	// maxBatch is the most messages in one request.
	maxBatch = 256
	// brokerTurns bounds the pages that are on their way to one broker: Apache's refuse what has queued for 200 ms.
	brokerTurns = 8
)

// RunOptions are the settings of [Run] alone.
type RunOptions struct {
	// Rate is the most messages a second, over all topics; 0 is no limit.
	Rate int
	// Once stops the run when it has caught up.
	Once bool
	// SkipRefused passes over a message that the target calls illegal, and records it as lost.
	// Otherwise its queue waits until the target takes it.
	SkipRefused bool
	// Progress, if set, is called at the start, after each checkpoint, and at the end.
	Progress func(Status)
	// Metrics, if set, gets the run's collector.
	Metrics prometheus.Registerer
}

// runner is a run in progress.
type runner struct {
	*bridge
	opts    RunOptions
	limiter *rate.Limiter
	stop    context.CancelCauseFunc
	copiers sync.WaitGroup
	slots   map[string]*semaphore.Weighted // by target broker; only the goroutine that starts copiers uses the map

	// mu guards the checkpoint and the counts. A lane's or a sink's stored fields change
	// only with the sink's turn as well, which is taken first, so either is enough to read them.
	mu       sync.Mutex
	counts   map[string]*Counts // by source topic
	failures map[string]int64   // by side
	savedAt  time.Time

	warnUnconfirmed rate.Sometimes

	saving sync.Mutex
	saved  []byte
}

// Run copies until ctx ends. It then waits for what is in flight, writes a last checkpoint and returns nil.
func Run(ctx context.Context, cfg Config, opts RunOptions) error {
	return withRunner(ctx, cfg, opts, func(r *runner) error { return r.run(ctx) })
}

// withRunner calls work with the directory locked, and every queue that is to be copied in the checkpoint.
func withRunner(ctx context.Context, cfg Config, opts RunOptions, work func(*runner) error) error {
	trial, err := open(cfg) // so that a mistake makes no directory
	if err != nil {
		return err
	}
	trial.close()
	held, err := lock(ctx, cfg.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = held.Close() }() // nothing was written to it
	b, err := open(cfg)
	if err != nil {
		return err
	}
	defer b.close()
	if b.ledger, err = loadLedger(cfg.Dir, b.state.ID); err != nil {
		return err
	}

	r := &runner{
		bridge: b, opts: opts, limiter: rate.NewLimiter(rate.Inf, maxBatch),
		slots: map[string]*semaphore.Weighted{}, counts: map[string]*Counts{}, failures: map[string]int64{},
		warnUnconfirmed: rate.Sometimes{Interval: time.Minute},
	}
	if opts.Rate > 0 {
		r.limiter = rate.NewLimiter(rate.Limit(opts.Rate), min(max(opts.Rate/10, 1), maxBatch))
	}
	if err := r.begin(ctx); err != nil {
		return err
	}
	if opts.Metrics != nil {
		if err := opts.Metrics.Register(prometheus.CollectorFunc(r.collect)); err != nil {
			return err
		}
	}
	return work(r)
}

// begin needs both sides for a new topic. A bridge that resumes outlasts an outage, but not a refusal.
func (r *runner) begin(ctx context.Context) error {
	for _, st := range r.state.streams() {
		r.counts[st.from] = &Counts{}
	}
	for _, st := range r.state.streams() {
		_, err := r.prepare(ctx, st)
		if f, ok := errors.AsType[fault](err); ok && f.refusal == nil && r.resumed && !r.opts.Once {
			r.cfg.Logger.Warn("resuming, though not everything can be reached", "error", err)
			break
		} else if err != nil {
			return err
		}
		if isRetry(st.from) && len(r.state.lanesOf(st.from)) == 0 {
			r.warnNeverRan(st.groups[0])
		}
	}
	r.resumed = true
	return r.save()
}

var errCaughtUp = errors.New("caught up")

// lossInRun is the error of a run that caught up, but could not copy everything.
type lossInRun struct{ error }

func (r *runner) run(outer context.Context) error {
	ctx, stop := context.WithCancelCause(outer)
	defer stop(nil)
	r.stop = stop
	r.cfg.Logger.Info("copying",
		"id", r.state.ID, "from", r.state.From.NameServers, "to", r.state.To.NameServers, "data_dir", r.cfg.Dir)
	progress := &meter{}
	r.report(progress)
	for _, l := range r.state.lanes() {
		r.start(ctx, l)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for !r.opts.Once && client.Sleep(ctx, surveyPeriod) == nil {
			r.survey(ctx)
		}
		r.copiers.Wait()
		stop(errCaughtUp)
	}()
	for client.Sleep(ctx, checkpointPeriod) == nil {
		if err := r.save(); err != nil {
			stop(err)
		}
		r.report(progress)
	}
	<-done

	if err := r.save(); err != nil {
		return err
	}
	switch status, err := r.report(progress), context.Cause(ctx); {
	case outer.Err() != nil && r.opts.Once:
		return errors.New("stopped before it had caught up; run it again to go on")
	case outer.Err() != nil:
		return nil
	case !errors.Is(err, errCaughtUp):
		return err
	case status.Expired+status.Refused > 0:
		return lossInRun{fmt.Errorf("caught up, but %d message(s) had expired at the source and %d were refused "+
			"by the target; tminus bridge verify says where", status.Expired, status.Refused)}
	}
	return nil
}

func (r *runner) start(ctx context.Context, l *lane) {
	broker := l.sink.Target.Broker
	if r.slots[broker] == nil {
		r.slots[broker] = semaphore.NewWeighted(brokerTurns)
	}
	c := &copier{runner: r, sink: l.sink, lane: l, slot: r.slots[broker], goal: -1}
	r.copiers.Go(func() { c.loop(ctx) })
}

// survey starts lanes for queues that have appeared. Each is in the checkpoint before it copies anything.
func (r *runner) survey(ctx context.Context) {
	for _, st := range r.state.streams() {
		added, _, err := r.discover(ctx, st)
		if errors.As(err, new(identicalEnds)) {
			r.stop(err)
		} else if err != nil && ctx.Err() == nil {
			r.cfg.Logger.Warn("cannot look for new queues", "topic", st.from, "error", err)
		}
		for _, a := range added {
			r.mu.Lock()
			s := r.state.sinkFor(a)
			r.mu.Unlock()
			s.turn.Lock()
			r.change(func() { s.add(a.lane) })
			s.turn.Unlock()
			if err := r.save(); err != nil {
				r.stop(err)
				return
			}
			r.cfg.Logger.Info("copying a new queue", "queue", a.lane.Source.String(), "to", s.Target.String())
			r.start(ctx, a.lane)
		}
	}
}

func (r *runner) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// save writes the checkpoint if it has changed.
func (r *runner) save() error {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	data, err := json.Marshal(r.state)
	r.mu.Unlock()
	if err == nil && !bytes.Equal(data, r.saved) {
		err = store(r.cfg.Dir, data)
	}
	if err != nil {
		return fmt.Errorf("cannot write the checkpoint: %w; put that right and run again, and nothing is lost", err)
	}
	r.saved = data
	r.change(func() { r.savedAt = time.Now() })
	return nil
}
