package conformance

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	pollInterval = 100 * time.Millisecond
	// settle is how long to go on looking for a message that must not come, once it would have.
	settle = time.Second
)

// A trial is one scenario being played in one dialect. As with a [testing.T], a verdict
// ends its goroutine, so a scenario reads as a script.
type trial struct {
	*client
	ctx    context.Context //nolint:containedctx // a trial is one call, spread over methods
	queue  queue           // the one that it sends to
	remedy string          // for a failure
	result Result

	checks   []*codec.Command // the check-backs that it has had
	cleanUps []func(context.Context)
}

// try plays a script to its verdict.
func (r *run) try(ctx context.Context, s Scenario, d *dialect, script func(*trial)) Result {
	t := &trial{client: r.newClient(d), ctx: ctx, result: Result{Scenario: s}}
	defer t.close()
	began := time.Now()
	var running sync.WaitGroup
	running.Go(func() {
		defer func() {
			if cause := recover(); cause != nil { // rocketmq-client-go does so on some replies
				t.record(Fail, t.remedy, fmt.Sprintf("the client panicked: %v", cause))
			}
		}()
		script(t)
	})
	running.Wait()
	t.result.Took = time.Since(began)
	cleaning, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.limits.cleanUp)
	defer cancel()
	for _, cleanUp := range slices.Backward(t.cleanUps) {
		cleanUp(cleaning)
	}
	return t.result
}

func (t *trial) record(v Verdict, remedy, seen string) {
	t.result.Verdict = v
	t.result.Remedy = remedy
	t.result.Seen = plain(seen)
}

func (t *trial) end(v Verdict, remedy, seen string) {
	t.record(v, remedy, seen)
	runtime.Goexit()
}

func (t *trial) pass(format string, args ...any) { t.end(Pass, "", fmt.Sprintf(format, args...)) }

func (t *trial) fail(format string, args ...any) {
	t.stopIfEnded() // which is then the cause
	t.end(Fail, t.remedy, fmt.Sprintf(format, args...))
}

// failOn is fail for a request that was refused.
func (t *trial) failOn(what string, reply *codec.Command) { t.fail("%s got %s", what, refusal(reply)) }

// stopIfEnded skips the trial if the run has been interrupted, or is out of time.
func (t *trial) stopIfEnded() {
	if cause := context.Cause(t.ctx); errors.Is(cause, errOutOfTime) {
		t.skip("mend what fails, select fewer scenarios with --run, or raise --timeout", "%v", cause)
	} else if cause != nil {
		t.skip("run again", "interrupted")
	}
}

func (t *trial) unsupported(format string, args ...any) {
	t.end(Unsupported, t.remedy, fmt.Sprintf(format, args...))
}

func (t *trial) skip(remedy, format string, args ...any) {
	t.end(Skipped, remedy, fmt.Sprintf(format, args...))
}

// plain keeps what an endpoint says from being anything but text.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// afterwards has f run when the trial ends, even if the run is cancelled.
func (t *trial) afterwards(f func(context.Context)) { t.cleanUps = append(t.cleanUps, f) }

// peer returns a second client of the same library.
func (t *trial) peer() *client {
	c := t.newClient(t.dialect)
	t.afterwards(func(context.Context) { c.close() })
	return c
}

func (t *trial) must(what string, err error) {
	if err != nil {
		t.fail("%s: %v", what, err)
	}
}

// ask returns the answer of the trial's broker, unless the account or the load is why it refused.
func (t *trial) ask(what string, req *codec.Command) *codec.Command {
	return t.askAs(t.client, what, t.queue.broker, req)
}

func (t *trial) askAs(c *client, what string, to *broker, req *codec.Command) *codec.Command {
	reply, err := c.call(t.ctx, to, req)
	t.must(what, err)
	switch topic := req.Fields.Get("topic"); {
	// which applications do not need
	case compat.IsACLRefusal(reply) && strings.HasPrefix(topic, compat.DeadLetterPrefix):
		t.skip("let the account consume topic "+topic, "%s got %s", what, refusal(reply))
	case compat.IsACLRefusal(reply):
		t.remedy = "give --access-key and --secret-key of an account that may publish to the topic, and consume " +
			"it in the group"
	case compat.IsBusy(reply):
		t.remedy = "look at the broker's load and disk, and run again"
	default:
		return reply
	}
	t.failOn(what, reply)
	return nil
}

// ok is ask for a request that must succeed.
func (t *trial) ok(what string, req *codec.Command) *codec.Command {
	return t.okAs(t.client, what, t.queue.broker, req)
}

func (t *trial) okAs(c *client, what string, to *broker, req *codec.Command) *codec.Command {
	reply := t.askAs(c, what, to, req)
	if reply.Code != codec.Success {
		t.failOn(what, reply)
	}
	return reply
}

// number returns a field that a reply must have.
func (t *trial) number(what string, reply *codec.Command, name string) int64 {
	n, err := reply.Fields.Int64(name)
	t.must("the reply to "+what, err)
	return n
}

func (t *trial) sleep(d time.Duration) {
	sleep(t.ctx, d)
	t.stopIfEnded()
}

// within reports whether done came true before limit had passed.
func (t *trial) within(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); ; t.sleep(pollInterval) {
		last := time.Now().After(deadline)
		if done() {
			return true
		} else if last {
			return false
		}
	}
}

func (t *trial) eventually(done func() bool) bool { return t.within(t.cfg.Patience, done) }

func refusal(reply *codec.Command) string {
	if remark := strings.TrimSpace(reply.Remark); remark != "" {
		return fmt.Sprintf("code %d, %.240q", reply.Code, remark)
	}
	return fmt.Sprintf("code %d", reply.Code)
}

// switchedOff is how Apache words the refusals that it has no code for: of SQL filters, and of timers.
var switchedOff = regexp.MustCompile(`(?i)not (support|enabled)`)

// needDeliberate fails unless the reply is a refusal that the endpoint means, and not a fault.
func (t *trial) needDeliberate(what string, reply *codec.Command) {
	meant := []codec.Code{
		codec.NotSupported, codec.MessageIllegal, codec.NoPermission, codec.InvalidParameter, codec.IllegalOperation,
	}
	if slices.Contains(meant, reply.Code) || reply.Code == codec.SystemError && switchedOff.MatchString(reply.Remark) {
		return
	}
	t.remedy = "see the endpoint's log; a refusal has code 3, 13, 16, 29 or 604"
	t.fail("%s got %s, which is a fault and not a refusal", what, refusal(reply))
}
