package bridge

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/server"
)

func cutOver(t *testing.T, cfg Config, opts CutoverOptions) []Placement {
	t.Helper()
	placements, err := Cutover(t.Context(), cfg, opts)
	must(t, err)
	return placements
}

func TestCutoverOfMergedQueuesStopsAtTheFirstUnconsumedMessage(t *testing.T) {
	t.Parallel()
	const queues = 3
	source, target, cfg := pairOfClusters(t, queues)
	cfg.Queues = 1
	random := rand.New(rand.NewPCG(1, 2))
	start(t, cfg, RunOptions{})
	total := 0
	for range 3 * maxMarks { // so that marks are dropped
		n := 1 + random.IntN(4)
		source.fill(n, random.IntN(queues))
		total += n
	}
	target.await(orders, 0, total)
	copies := target.bodies(orders, 0)
	var originals [queues][]string
	for q := range originals {
		originals[q] = source.bodies(orders, q)
	}

	for round := range 40 {
		var unconsumed []string
		for q, bodies := range originals {
			offset := random.IntN(len(bodies) + 1)
			if round%4 == q || round == 0 {
				offset = len(bodies)
			}
			source.commit(billing, q, int64(offset))
			unconsumed = append(unconsumed, bodies[offset:]...)
		}
		want := slices.IndexFunc(copies, func(body string) bool { return slices.Contains(unconsumed, body) })
		if want < 0 {
			want = total
		}
		got := cutOver(t, cfg, CutoverOptions{DryRun: true})[0]
		if got.Offset != int64(want) || got.Waiting != int64(total-want) ||
			got.Waiting-got.Repeats != int64(len(unconsumed)) {
			t.Fatalf("round %d: got %+v, want offset %d of %d with %d unconsumed",
				round, got, want, total, len(unconsumed))
		}
	}
	if got := target.committed(); got != 0 {
		t.Errorf("dry runs left offset %d", got)
	}
}

func TestCutoverSkipsNothingThatProducersSentToTheTarget(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	source.fill(10, 0)
	catchUp(t, cfg)
	target.send(newOrder(orders, 0))
	source.fill(10, 0)
	catchUp(t, cfg)
	source.commit(billing, 0, 20)
	if p := cutOver(t, cfg, CutoverOptions{})[0]; p.Repeats != 10 || target.committed() != 10 {
		t.Errorf("got %+v, want offset 10 and 10 repeats", p)
	}
}

func TestCutoverRefusesWhatWouldSkipOrRepeat(t *testing.T) {
	t.Parallel()
	source, target, cfg := pairOfClusters(t, 1)
	try := func(cfg Config) error {
		_, err := Cutover(t.Context(), cfg, CutoverOptions{})
		return err
	}
	expectError(t, try(cfg), "has no checkpoint")
	source.fill(10, 0)
	source.commit(billing, 0, 4)
	catchUp(t, cfg)

	stranger := cfg
	stranger.Groups = []Rename{{From: "GID_audit"}}
	expectError(t, try(stranger), "does not carry GID_audit")
	source.commit("GID_audit", 0, 2)
	log := logOf(stranger, func(cfg Config) { catchUp(t, cfg) })
	if !strings.Contains(log, "GID_audit is at offset 2") {
		t.Errorf("the run did not warn of a group that is behind: %s", log)
	}
	expectError(t, try(stranger), "at offset 2", "copying began at 4")
	source.withoutOffset("GID_audit")
	expectError(t, try(stranger), "has no offset", "copying began at 4")
	source.relent()

	source.fill(5, 0)
	source.commit(billing, 0, 12)
	expectError(t, try(cfg), "has not been copied that far")
	catchUp(t, cfg)

	for side, c := range map[string]*cluster{sourceSide: source, targetSide: target} {
		c.join(billing)
		expectError(t, try(cfg), "1 consumer(s) on the "+side, "10.0.0.7@billing")
		var foreseen error
		cutOver(t, cfg, CutoverOptions{DryRun: true, WouldRefuse: func(why error) { foreseen = why }})
		expectError(t, foreseen, "1 consumer(s) on the "+side)
		c.call(codec.NewRequest(codec.UnregisterClient, pair("clientID", "10.0.0.7@billing"),
			pair("consumerGroup", billing)))
	}

	for range 2 {
		if must(t, try(cfg)); target.committed() != 8 {
			t.Errorf("the offset is %d, want 8", target.committed())
		}
	}
	target.commit(billing, 0, 11)
	expectError(t, try(cfg), "already at offset 11", "--rewind")
	if cutOver(t, cfg, CutoverOptions{Rewind: true}); target.committed() != 8 {
		t.Error("--rewind did not")
	}
}

func TestGoingBackResumesAmongTheOriginals(t *testing.T) {
	t.Parallel()
	old, fresh, forth := pairOfClusters(t, 1)
	old.fill(20, 0)
	old.commit(billing, 0, 5)
	catchUp(t, forth)
	cutOver(t, forth, CutoverOptions{})
	fresh.fill(3, 0) // its producers have moved
	fresh.commit(billing, 0, 7)

	back := between(fresh, old)
	catchUp(t, back)
	unconsumed := fresh.bodies(orders, 0)[7:]
	if p := cutOver(t, back, CutoverOptions{DryRun: true}); p[len(p)-1].Offset != 5 {
		t.Errorf("without the other bridge's directory: got %+v, want the offset at which the group left", p)
	}
	cutOver(t, back, CutoverOptions{Opposite: forth.Dir})
	same(t, "what waits", old.bodies(orders, 0)[old.committed():], unconsumed)

	fresh.commit(billing, 0, 16) // past the last copy
	cutOver(t, back, CutoverOptions{Opposite: forth.Dir})
	same(t, "what waits", old.bodies(orders, 0)[old.committed():], fresh.bodies(orders, 0)[16:])

	_, err := Cutover(t.Context(), back, CutoverOptions{Opposite: back.Dir})
	expectError(t, err, "not this one reversed")
}

func TestGoingBackWorksByAnotherAddressOfTheOldCluster(t *testing.T) {
	t.Parallel()
	old, fresh := startCluster(t), startCluster(t)
	old.create("inst%"+orders, 1)
	for range 10 {
		old.send(newOrder("inst%"+orders, 0))
	}
	proxy := startCluster(t, func(c *server.Config) {
		c.Upstream = []string{old.Addr()}
		c.Namespace, _ = compat.ParseNamespace("add=inst")
	})
	forth, back := between(proxy, fresh), between(fresh, old)
	back.To.Namespace = "inst"
	rounds(t, forth, back)
	fresh.commit(billing, 0, 7)
	if p := cutOver(t, back, CutoverOptions{Opposite: forth.Dir}); p[len(p)-1].Offset != 7 {
		t.Errorf("got %+v, want offset 7", p)
	}

	elsewhere := between(fresh, startCluster(t))
	catchUp(t, elsewhere)
	_, err := Cutover(t.Context(), elsewhere, CutoverOptions{Opposite: forth.Dir})
	expectError(t, err, "not this one reversed")
}

func TestPlanNamesTheGroupsThatWereLeftOut(t *testing.T) {
	t.Parallel()
	source, _, cfg := pairOfClusters(t, 1)
	source.fill(1, 0)
	for _, group := range []string{billing, "GID_audit", cfg.OwnGroup} {
		source.commit(group, 0, 1)
	}
	plans, err := Plan(t.Context(), cfg)
	must(t, err)
	same(t, "the groups", plans[0].LeftOut, []string{"GID_audit"})
}

func TestGoingBackNeedsTheOriginalsOfWhatIsUnconsumed(t *testing.T) {
	t.Parallel()
	old, fresh := startCluster(t, keepingLittle), startCluster(t)
	old.create(orders, 1)
	old.fill(10, 0)
	forth, back := between(old, fresh), between(fresh, old)
	rounds(t, forth, back)
	overflow(old)
	fresh.commit(billing, 0, 9)
	_, err := Cutover(t.Context(), back, CutoverOptions{Opposite: forth.Dir})
	expectError(t, err, "originals have expired")
	fresh.commit(billing, 0, 10)
	if cutOver(t, back, CutoverOptions{Opposite: forth.Dir}); old.committed() != 10 {
		t.Errorf("the offset is %d, want 10", old.committed())
	}
}

func TestEachStepWarnsOfAGroupThatNeverRan(t *testing.T) {
	t.Parallel()
	source, _, cfg := pairOfClusters(t, 1)
	for _, ran := range []bool{false, true} {
		if ran {
			source.create("%RETRY%"+billing, 1)
		}
		for _, step := range []func(Config){
			func(cfg Config) { catchUp(t, cfg) }, func(cfg Config) { cutOver(t, cfg, CutoverOptions{}) },
		} {
			if log := logOf(cfg, step); strings.Contains(log, "has run there") == ran {
				t.Errorf("has run: %t, and the log is %q", ran, log)
			}
		}
	}
}
