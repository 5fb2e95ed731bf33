package bridge

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/server"
)

const hour = int64(time.Hour / time.Millisecond)

func expectHeld(t *testing.T, c *cluster, want map[string][]int64) {
	t.Helper()
	if got := c.held(); !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the target holds %.600s, want %.600s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func newRetry() codec.Send {
	retry := newOrder("%RETRY%"+billing, 0, pair(propertyRetryTopic, orders))
	retry.ReconsumeTimes = 3
	return retry
}

func TestFinishTakesOverWhatIsLiveUnderItsOwnDueTime(t *testing.T) {
	t.Parallel()
	source, target, cfg := apachePair(t)
	now, want := source.now, map[string][]int64{}
	live := func(due int64, r codec.Record) { want[string(r.Body)] = append(want[string(r.Body)], due) }

	fired := []codec.Record{source.atLevel(2, newOrder(orders, 0)), source.inWheel(-time.Minute, newOrder(orders, 0))}
	source.fire(fired...)
	level, retry, twin := newOrder(orders, 1), newRetry(), newOrder(orders, 0)
	live(now+hour, source.atLevel(2, level))
	live(now+2*hour, source.atLevel(3, retry))
	live(now+2*hour, source.atLevel(3, twin))
	live(now+2*hour, source.atLevel(3, twin))
	at := now + hour - 300
	live(at, source.inWheel(time.Hour, newOrder(orders, 0), codec.Int(compat.PropertyDeliverAt, at)))
	live(now+hour-200, source.inWheel(time.Hour, newOrder(orders, 0), codec.Int(compat.PropertyDelayMillis, hour-200)))
	distant := newOrder(orders, 0)
	live(now+100*hour, source.inWheel(100*time.Hour, distant))
	source.inWheel(100*time.Hour, distant, pair(propertyRolled, "1"))
	for _, prefix := range []string{"", orders + "+"} {
		source.recall(time.Hour, prefix+string(source.inWheel(time.Hour, newOrder(orders, 0)).Body))
	}
	missed := source.inWheel(time.Hour, newOrder(orders, 0))
	source.recall(2*time.Hour, string(missed.Body)) // a recall acts only in its own slot
	live(now+hour, missed)
	source.atLevel(2, newOrder("invoices", 0))

	if v, err := Verify(t.Context(), cfg, VerifyOptions{}); err != nil || v.Delays.Pending != 8 || v.OtherDelays != 1 ||
		int64(v.Delays.LastDue) != now+100*hour || v.Delays.Unlisted != nil {
		t.Fatalf("verify found %+v, %v", v, err)
	}
	if done := finish(t, cfg, target, DelayOptions{}); done.Given != 8 || done.Delays.Pending != 0 {
		t.Fatalf("finish did %+v", done)
	}
	expectHeld(t, target, want)
	same(t, "the copies", target.bodies("purchases", 0), []string{string(fired[0].Body), string(fired[1].Body)})

	target.advance(2*time.Hour + time.Second)
	same(t, "queue 1", target.bodies("purchases", 1), []string{string(level.Body)})
	got := target.records("%RETRY%"+billing, 0)
	if len(got) != 1 || got[0].ReconsumeTimes != 3 || got[0].BornTime != retry.BornTime ||
		got[0].Properties.Get(propertyRetryTopic) != "purchases" ||
		got[0].Properties.Get(codec.PropertyUniqueKey) != string(retry.Body) {
		t.Errorf("the retry arrived as %+v", got)
	}
}

func TestWhatWasTakenOverIsNeitherGivenAgainNorCopied(t *testing.T) {
	t.Parallel()
	source, target, cfg := apachePair(t)
	given := []codec.Record{source.atLevel(2, newOrder(orders, 0)), source.inWheel(time.Hour, newOrder(orders, 0))}
	finish(t, cfg, target, DelayOptions{})
	target.advance(2 * time.Hour)
	if done := finish(t, cfg, target, DelayOptions{}); done.Given != 0 || done.Delays.TakenOver != 2 {
		t.Errorf("a second finish did %+v", done)
	}

	source.fill(2, 0)
	source.fire(given...)
	source.fill(2, 0)
	source.set(func() { source.now += 2 * hour })
	catchUp(t, cfg)
	expectFinding(t, cfg, Finding{Intact: 4, TakenOver: 2})
	got, want := target.bodies("purchases", 0), source.bodies(orders, 0)
	slices.Sort(got)
	slices.Sort(want)
	same(t, "the target's messages", got, want)
}

func TestFinishLeavesToTheSourceWhatIsDueThere(t *testing.T) {
	t.Parallel()
	source, target, cfg := apachePair(t)
	source.set(func() {
		source.now += 2 * hour // so that by this machine's clock, none is due
		source.timerBehind, source.unqueued = 60, 1
	})
	near := []codec.Record{
		source.atLevel(1, newOrder(orders, 0)),
		source.inWheel(-30*time.Second, newOrder(orders, 0)),
		source.inWheel(-time.Hour, newOrder(orders, 0)), // which the timer has yet to take in
	}
	cfg.Wait = 0
	if done := finish(t, cfg, target, DelayOptions{}); done.Given != 0 || done.Delays.Pending != 3 {
		t.Fatalf("with a source that is stuck, finish did %+v", done)
	}

	source.fire(near...)
	source.set(func() { source.timerBehind, source.unqueued = 0, 0 })
	if done := finish(t, cfg, target, DelayOptions{}); done.Given != 0 || done.Delays.Pending != 0 {
		t.Fatalf("finish did %+v", done)
	}
	expectFinding(t, cfg, Finding{Intact: 3})
}

// inFront returns an admin address that calls after, once the target has served an import of delays.
func inFront(t *testing.T, target *cluster, after func(n int64)) adminapi.Client {
	to, err := url.Parse(target.admin().Base)
	must(t, err)
	proxy, transport := httputil.NewSingleHostReverseProxy(to), &http.Transport{DisableKeepAlives: true}
	proxy.Transport = transport
	var imports atomic.Int64
	proxy.ModifyResponse = func(reply *http.Response) error {
		if strings.HasSuffix(reply.Request.URL.Path, "/import") {
			if n := imports.Add(1) - 1; n > 0 { // the first is the trial
				after(n)
			}
		}
		return nil
	}
	s := httptest.NewServer(proxy)
	t.Cleanup(s.Close)
	return adminapi.Client{Base: s.URL}
}

func TestAFinishThatIsCutShortLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	source, target, cfg := apachePair(t)
	want := map[string][]int64{}
	for range 3 * maxBatch {
		want[string(source.atLevel(2, newOrder(orders, 0)).Body)] = []int64{source.now + hour}
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	admin := inFront(t, target, func(n int64) {
		if n == 2 {
			stop()
		}
	})
	_, err := Finish(ctx, cfg, FinishOptions{Admin: admin})
	expectError(t, err, "after taking over 512 delay(s)", "run it again")

	// A kill would have left the second batch half recorded.
	files, err := filepath.Glob(filepath.Join(cfg.Dir, "taken-over.*"))
	must(t, err)
	must(t, os.Truncate(files[0], int64(len(ledgerHeader)+300*takenSize+5)))
	if done := finish(t, cfg, target, DelayOptions{}); done.Given != 3*maxBatch-300 || done.Delays.Pending != 0 {
		t.Errorf("the next finish did %+v", done)
	}
	expectHeld(t, target, want)
}

func TestARecallDuringFinishReachesTheTarget(t *testing.T) {
	t.Parallel()
	source, target, cfg := apachePair(t)
	kept, recalled := source.inWheel(time.Hour, newOrder(orders, 0)), source.inWheel(time.Hour, newOrder(orders, 1))
	admin := inFront(t, target, func(int64) { source.recall(time.Hour, string(recalled.Body)) })
	if done, err := Finish(t.Context(), cfg, FinishOptions{Admin: admin}); err != nil || done.Cancelled != 1 {
		t.Errorf("finish did %+v, %v", done, err)
	}
	expectHeld(t, target, map[string][]int64{string(kept.Body): {source.now + hour}})
}

func TestFinishRefusesWhatWouldMisplaceDelays(t *testing.T) {
	t.Parallel()
	source, target, cfg := apachePair(t)
	stranger := startCluster(t, withAdmin)
	source.atLevel(2, newOrder(orders, 0))
	try := func(admin adminapi.Client) error {
		_, err := Finish(t.Context(), cfg, FinishOptions{Admin: admin})
		return err
	}
	expectError(t, try(stranger.admin()), "is not the tminus at --to")
	expectHeld(t, stranger, nil)

	target.intercept(func(req *codec.Command) *codec.Command {
		if req.Code == codec.ViewMessage {
			return source.answer(req)
		}
		return nil
	})
	expectError(t, try(target.admin()), "the target is not tminus")
	target.relent()

	source.join(billing)
	expectError(t, try(target.admin()), "1 consumer(s) on the source")
	expectHeld(t, target, nil)
}

func TestWhatCannotBeReadIsReported(t *testing.T) {
	t.Parallel()
	source, target, cfg := apachePair(t)
	source.atLevel(2, newOrder(orders, 0))
	expect := func(cfg Config, opts DelayOptions, pending int64, gap string) {
		t.Helper()
		_, got, err := Timers(t.Context(), cfg, opts, nil)
		if all := strings.Join(got.Unlisted, "\n"); err != nil || got.Pending != pending ||
			!strings.Contains(all, gap) || gap == "" && all != "" {
			t.Errorf("got %+v, %v; want %d pending and %q", got, err, pending, gap)
		}
	}
	source.set(func() { source.updates = 1 })
	expect(cfg, DelayOptions{}, 0, "--from-levels '"+apacheLevels+"'")
	expect(cfg, DelayOptions{Levels: delay.Levels{time.Hour, time.Hour}}, 1, "")

	source.set(func() { source.updates, source.config = 0, "timerRocksDBEnable=true" })
	expect(cfg, DelayOptions{}, 1, "RocksDB")
	source.set(func() { source.config = "" })

	ons := cfg
	ons.Dir, ons.From.Namespace = t.TempDir(), "MQ_INST_1_abc"
	expect(ons, DelayOptions{}, 0, "ONS's own timers")

	source.set(func() { source.undeclared = true })
	expect(cfg, DelayOptions{}, 0, "has 1 level(s) and retries pending")
	if done := finish(t, cfg, target, DelayOptions{}); done.Given != 1 || done.Delays.Unlisted != nil {
		t.Errorf("finish did %+v", done)
	}
}

func TestFinishTakesOverFromATminusWithAnotherNamespace(t *testing.T) {
	t.Parallel()
	adding := func(id string) func(*server.Config) {
		return func(c *server.Config) { c.Namespace, _ = compat.ParseNamespace("add=" + id) }
	}
	source, target := startCluster(t, withAdmin, adding("old")), startCluster(t, withAdmin, adding("new"))
	source.create(orders, 1)
	cfg := between(source, target)
	catchUp(t, cfg)
	due := time.Now().UnixMilli() + hour
	named := newOrder(orders, 0, codec.Int(compat.PropertyDeliverAt, due), pair("TMINUS_TIMER", "expiry"))
	source.send(named)

	if done := finish(t, cfg, target, DelayOptions{}); !strings.Contains(fmt.Sprint(done.Delays), "--from-admin") {
		t.Errorf("without the source's admin address, finish found %+v", done.Delays)
	}
	finish(t, cfg, target, DelayOptions{Admin: source.admin()})
	page, err := target.admin().List(t.Context(), adminapi.Filter{}, "", 10)
	if must(t, err); len(page.Messages) != 1 || page.Messages[0].Timer != "expiry" ||
		int64(page.Messages[0].Due) != due {
		t.Fatalf("the target holds %+v", page.Messages)
	}

	source.advance(2 * time.Hour)
	target.advance(2 * time.Hour)
	catchUp(t, cfg)
	expectFinding(t, cfg, Finding{TakenOver: 1})
	same(t, "the target's messages", target.bodies("new%"+orders, 0), []string{string(named.Body)})

	target.send(newOrder(orders, 0, pair(codec.PropertyDelayLevel, "18")))
	_, _, err = Timers(t.Context(), cfg, DelayOptions{Admin: target.admin()}, nil)
	expectError(t, err, "give the source's own admin address")
}

func TestFinishFollowsANamedTimerUntilTheTargetUsesItsName(t *testing.T) {
	t.Parallel()
	source, target := startCluster(t, withAdmin), startCluster(t, withAdmin)
	source.create(orders, 1)
	cfg := between(source, target)
	catchUp(t, cfg)
	now := time.Now().UnixMilli()
	set := func(at *cluster, name string, due int64) string {
		send := newOrder(orders, 0, codec.Int(compat.PropertyDeliverAt, due), pair("TMINUS_TIMER", name))
		at.send(send)
		return string(send.Body)
	}
	set(source, "extended", now+hour)
	set(source, "moved", now+hour)
	first := finish(t, cfg, target, DelayOptions{Admin: source.admin()})
	if first.Given != 2 || len(first.Delays.Unlisted) > 0 {
		t.Fatalf("the first call found %+v", first)
	}

	extended := set(source, "extended", now+3*hour)
	set(source, "moved", now+3*hour)
	moved := set(target, "moved", now+2*hour)
	done := finish(t, cfg, target, DelayOptions{Admin: source.admin()})
	same(t, "given and left out", []int64{done.Given, done.Superseded}, []int64{1, 1})
	expectHeld(t, target, map[string][]int64{extended: {now + 3*hour}, moved: {now + 2*hour}})
}

func TestFinishWaitsForAnEmbeddedBrokersRetriesAndForEveryCutover(t *testing.T) {
	t.Parallel()
	source, target := startCluster(t, withAdmin), startCluster(t, withAdmin)
	source.create(orders, 1)
	source.fill(2, 0)
	source.commit(billing, 0, 1)
	cfg := between(source, target)
	catchUp(t, cfg)
	target.withoutOffset(billing)
	opts := DelayOptions{Admin: source.admin()}
	_, err := Finish(t.Context(), cfg, FinishOptions{Admin: target.admin(), Verify: VerifyOptions{DelayOptions: opts}})
	expectError(t, err, "run tminus bridge cutover --group "+billing)

	target.relent()
	cutOver(t, cfg, CutoverOptions{})
	source.call(codec.NewRequest(codec.SendMessageBack, pair("group", billing), pair("delayLevel", "0"),
		codec.Int("offset", source.records(orders, 0)[0].LogOffset)))
	if left := finish(t, cfg, target, opts).Delays.Unlisted; !strings.Contains(fmt.Sprint(left), "has 1 retries") {
		t.Errorf("with a retry pending, finish left %q", left)
	}
	source.advance(time.Minute)
	same(t, "what is left after it", finish(t, cfg, target, opts).Delays.Unlisted, nil)
}
