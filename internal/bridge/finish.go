package bridge

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/client"
)

// FinishOptions are the settings of [Finish] alone.
type FinishOptions struct {
	// Run is for the copying, which stops when it has caught up.
	Run    RunOptions
	Verify VerifyOptions
	// Admin is the API of the target, which must be tminus if there are delays to take over.
	Admin adminapi.Client
}

// Finished is what [Finish] did, and what it then found.
type Finished struct {
	// Given counts the delays that this call has given to the target.
	Given int64 `json:"given"`
	// Cancelled counts the timers that were recalled at the source after they had been given.
	Cancelled int64 `json:"cancelled"`
	// Superseded counts the named timers that were left out, because the target has used their names since.
	Superseded int64 `json:"superseded"`
	Verdict
}

// Finish ends a move, once producers and groups have left the source. It gives the source's delays
// to the target, then copies to the end, and then verifies. In that order no message falls between:
// a delay is either taken over, or delivered by the source before the copying starts.
//
// It takes the place of [Run] in the directory. It can be stopped or killed at any time, and called again.
func Finish(ctx context.Context, cfg Config, opts FinishOptions) (done Finished, err error) {
	if _, err := loadStarted(cfg.Dir); err != nil {
		return done, err
	}
	opts.Run.Once = true
	opts.Verify.OpenLevels = true
	err = withRunner(ctx, cfg, opts.Run, func(r *runner) error {
		g := newGiver(r.bridge, opts.Admin)
		err := g.takeOver(ctx, opts.Verify.DelayOptions)
		done.Given = g.given
		done.Cancelled = g.cancelled
		done.Superseded = g.superseded
		if err != nil {
			return err
		}
		return r.run(ctx)
	})
	if err == nil || errors.As(err, new(lossInRun)) { // the verdict has that loss
		cfg.Topics = nil
		cfg.Groups = nil
		done.Verdict, err = Verify(ctx, cfg, opts.Verify)
	}
	if err != nil && !errors.As(err, new(Misuse)) {
		err = fmt.Errorf("not finished, after taking over %d delay(s), so keep the source and run it again: %w",
			done.Given, err)
	}
	return done, err
}

// takeOver reads the source's delays again and again, until one round finds nothing to give or to wait for.
// It also stops once that has come no closer for Config.Wait. The verdict then counts what is left.
func (g *giver) takeOver(ctx context.Context, opts DelayOptions) error {
	var sources []Queue
	for _, l := range g.state.lanes() {
		sources = append(sources, l.Source)
	}
	for _, group := range g.state.Groups {
		if err := checkStopped(ctx, g.from, g.state.From.wire(group.From), sources); err != nil {
			return err
		}
		if err := g.checkCutOver(ctx, group); err != nil {
			return err
		}
	}
	brokers := onePerBroker(sources)
	fewest, since := int64(math.MaxInt64), time.Now()
	for {
		open, err := g.round(ctx, opts, brokers)
		if err != nil {
			return err
		}
		if open < fewest {
			fewest = open
			since = time.Now()
		}
		if open == 0 || time.Since(since) >= g.cfg.Wait {
			break
		}
		if g.left == 0 {
			continue
		}
		g.cfg.Logger.Info("waiting for the source to deliver the delays that are due", "count", g.left)
		if err := client.Sleep(ctx, max(time.Until(g.lastLeft), 0)+time.Second); err != nil {
			return err
		}
	}
	for _, q := range brokers {
		if err := g.from.awaitDispatch(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

// checkCutOver fails if the group has an offset at the source, and none in the queue that is its copy.
func (g *giver) checkCutOver(ctx context.Context, group Rename) error {
	for _, l := range g.state.lanes() {
		_, atSource, err := g.from.Committed(ctx, g.state.From.wire(group.From), l.Source)
		if err != nil {
			return err
		}
		_, atTarget, err := g.to.Committed(ctx, g.state.To.wire(group.To), l.sink.Target)
		if err != nil {
			return err
		}
		if atSource && !atTarget {
			return fmt.Errorf("group %s has no offset in %s on the target; run tminus bridge cutover --group %[1]s",
				group.From, l.sink.Target)
		}
	}
	return nil
}

// round returns how many delays it gave or left to the source.
func (g *giver) round(ctx context.Context, opts DelayOptions, brokers []Queue) (int64, error) {
	before := g.given
	g.left = 0
	if err := g.newDelayReader(opts, g.offer).readAll(ctx, brokers); err != nil {
		return 0, err
	}
	err := g.flush(ctx)
	return g.given - before + g.left, err
}
