package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// stagger spreads the scenarios' starts, so that a run is no burst of connections.
const stagger = 15 * time.Millisecond

// namePrefix starts the names and the keys of every run.
const namePrefix = "tminus-check-"

// run is what the scenarios of one [Run] share.
type run struct {
	cfg    Config
	id     string // in every name and key that it makes
	serial atomic.Int64
	limits limits

	// Set before the first scenario starts.
	nameServer   *broker
	topic, group string
	brokers      []*broker
	queues       []queue
	watcher      *watcher
	groupBefore  map[string]bool // of a given group; see groupParts
	grpc         *grpcRun        // nil over remoting

	// members is held by a scenario that joins the consumer group, or moves its offsets.
	members chan struct{}
	// producers is held by one that waits for a check-back in a group that was given.
	producers sync.Mutex

	mu                   sync.Mutex
	ownTopics, ownGroups []string
	left                 []string
}

// Run runs the scenarios that cfg selects, at the same time, and then removes what they
// created. A scenario that fails is no error. An error means that the endpoint could not
// be used at all, and the report then has only [Report.Left]; or that ctx ended, and the
// unfinished scenarios are then skipped.
func Run(ctx context.Context, cfg Config) (Report, error) {
	if err := cfg.Validate(); err != nil {
		return Report{}, err
	}
	return newRun(cfg).perform(ctx)
}

func newRun(cfg Config) *run {
	cfg.Patience = cmp.Or(cfg.Patience, DefaultPatience)
	r := &run{cfg: cfg, id: namePrefix + strings.ToLower(rand.Text()[:8]), members: make(chan struct{}, 1)}
	r.watcher = &watcher{client: r.newClient(java), seen: map[string]sighting{}, trouble: map[queue]error{}}
	// By default these come to 58 s.
	unit := r.replyTimeout()
	r.limits = limits{scenarios: 3 * unit, withSetUp: unit * 9 / 2, cleanUp: unit * 3 / 10, tearDown: unit}
	if cfg.GRPC {
		r.grpc = &grpcRun{run: r}
		r.limits.scenarios = r.limits.withSetUp // some may have to take turns
	}
	return r
}

// limits keep a run short, whatever the endpoint does. The first two do not apply with Slow.
type limits struct{ scenarios, withSetUp, cleanUp, tearDown time.Duration }

var errOutOfTime = errors.New("the run's time was up")

func (r *run) limited(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if r.cfg.Slow {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w after %s", errOutOfTime, limit))
}

func (r *run) perform(ctx context.Context) (report Report, err error) {
	playing, cancel := r.limited(ctx, r.limits.withSetUp)
	prepare, tearDown := r.setUp, r.tearDown
	if r.grpc != nil {
		prepare, tearDown = overGRPC(grpcTrial.setUp), r.grpc.tearDown
	}
	if setUp := r.try(playing, Scenario{Name: "set-up"}, java, prepare); setUp.Verdict == Pass {
		report.Results = r.runAll(playing)
		for _, b := range r.brokers {
			report.Clocks = append(report.Clocks, Clock{
				Broker: b.name, Offset: (b.clock.most + b.clock.least) / 2,
				Margin: (b.clock.most - b.clock.least) / 2,
			})
		}
	} else {
		err = fmt.Errorf("%s; %s", setUp.Seen, setUp.Remedy)
	}
	cancel() // which stops the watcher
	tearDown(context.WithoutCancel(ctx))
	report.Left = r.left
	return report, cmp.Or(ctx.Err(), err)
}

func (r *run) runAll(ctx context.Context) []Result {
	ctx, cancel := r.limited(ctx, r.limits.scenarios)
	defer cancel()
	selected, _ := r.cfg.selectPlays() // it has been validated
	results := make([]Result, len(selected))
	var running sync.WaitGroup
	var counting sync.Mutex
	done := 0
	for i, p := range selected {
		sleep(ctx, stagger)
		if r.grpc != nil && r.grpc.runsAlone(p.name) {
			running.Wait()
		}
		running.Go(func() {
			results[i] = r.try(ctx, p.describe(), p.dialect, func(t *trial) {
				t.remedy = p.remedy
				if r.grpc == nil {
					t.queue = r.queues[i%len(r.queues)]
				}
				t.stopIfEnded()
				if t.result.Slow && !r.cfg.Slow {
					t.skip("add --slow", "it waits for a broker's timer, which can take over a minute")
				}
				p.run(t)
			})
			counting.Lock()
			defer counting.Unlock()
			done++
			if r.cfg.Progress != nil {
				r.cfg.Progress(done, len(selected))
			}
		})
	}
	running.Wait()
	return results
}

// unique returns a name that nothing else has.
func (r *run) unique() string { return r.id + "-" + strconv.FormatInt(r.serial.Add(1), 10) }

// Test runs the scenarios, and reports each as a subtest of t, named by [Scenario.String].
// Those that are unsupported or skipped skip theirs.
func Test(t *testing.T, cfg Config) {
	t.Helper()
	report, err := Run(t.Context(), cfg)
	for _, left := range report.Left {
		t.Log("left behind:", left)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range report.Results {
		t.Run(r.String(), func(t *testing.T) {
			account := fmt.Sprintf("%s\nexpected: %s\nseen:     %s\nremedy:   %s",
				r.Verdict, r.Expected, r.Seen, r.Remedy)
			switch r.Verdict {
			case Pass:
				t.Log(r.Seen)
			case Fail:
				t.Error(account)
			default:
				t.Skip(account)
			}
		})
	}
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
