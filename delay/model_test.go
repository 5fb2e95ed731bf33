package delay_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
)

type planned struct {
	name string
	lane delay.Lane
	id   delay.ID
	due  time.Duration
}

func randomLane(r *rand.Rand) delay.Lane {
	return delay.Lane{Broker: fmt.Sprint(r.IntN(2)), Topic: "t", Queue: r.Int32N(2), Level: 1 + r.IntN(2)}
}

// checkAgainst compares deliveries with the model: each lane's messages, sorted by
// due time and then arrival, once each. It returns how late the latest was.
func checkAgainst(f *fixture, plan []planned, got []delivery) (latest time.Duration) {
	f.Helper()
	slices.SortStableFunc(plan, func(a, b planned) int { return cmp.Compare(a.due, b.due) })
	lanes := map[delay.Lane][]planned{}
	for _, p := range plan {
		lanes[p.lane] = append(lanes[p.lane], p)
	}
	for _, d := range got {
		rest := lanes[d.lane]
		i := slices.IndexFunc(rest, func(p planned) bool { return p.name == d.name })
		overtook := func(p planned) bool { return !d.elsewhere || p.name[len(p.name)-1] != '!' }
		if i < 0 || slices.ContainsFunc(rest[:i], overtook) {
			f.Fatalf("%+v was not next in %+v", d, rest)
		}
		latest, lanes[d.lane] = max(latest, d.at-rest[i].due), slices.Delete(rest, i, i+1)
	}
	if len(got) != len(plan) {
		f.Fatalf("delivered %d of %d; left %+v", len(got), len(plan), lanes)
	}
	return latest
}

func TestAHealthyRunMatchesTheModelToTheMillisecond(t *testing.T) {
	for seed := range uint64(20) {
		run(t, delay.Config{}, func(f *fixture) {
			r := rand.New(rand.NewPCG(seed, 1))
			var plan []planned
			var got []delivery
			for n := range 150 {
				got = append(got, f.advance(f.elapsed()+time.Duration(r.IntN(200))*ms)...)
				p := planned{
					name: fmt.Sprint(n), lane: randomLane(r), due: f.elapsed() + time.Duration(1+r.IntN(30))*100*ms,
				}
				p.id = f.add(p.lane, p.name, p.due)
				plan = append(plan, p)
			}
			if late := checkAgainst(f, plan, append(got, f.advance(time.Minute)...)); late != 0 {
				f.Errorf("seed %d: up to %s late", seed, late)
			}
		})
	}
}

// Outages, slow answers, refusals, cancels, restarts and clock steps, at random. The
// fixture's sink checks on every batch that nothing is early.
func TestATroubledRunLosesRepeatsAndReordersNothing(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			run(t, delay.Config{RerouteAfter: time.Duration(seed%3) * sec},
				func(f *fixture) { troubledRun(f, rand.New(rand.NewPCG(seed, 2))) })
		})
	}
}

func troubledRun(f *fixture, r *rand.Rand) {
	var plan []planned
	var got []delivery
	var furthest time.Duration // that the wall clock has been
	for n := range 200 {
		got = append(got, f.advance(f.elapsed()+time.Duration(r.IntN(400))*ms)...)
		furthest = max(furthest, f.elapsed())
		switch choice := r.IntN(20); choice {
		case 0, 1:
			troubled, status := randomLane(r).Broker, []delay.Status{
				delay.Unavailable, delay.Unavailable, delay.Refused, delay.Delivered,
			}[r.IntN(4)]
			f.setAnswer(func(b delay.Batch, _ string) delay.Status {
				if b.Lane.Broker == troubled && !b.Elsewhere {
					return status
				}
				return delay.Delivered
			})
		case 2:
			wait := time.Duration(r.IntN(700)) * ms
			f.setLatency(func(delay.Batch) time.Duration { return wait })
		case 3:
			f.clock.step.Add(int64(time.Duration(r.IntN(6000)-3000) * ms))
		case 4:
			if err := f.Stop(f.Context()); err != nil {
				f.Fatal(err)
			}
			f.Scheduler = delay.New(f.cfg)
		case 5:
			if i := len(plan) - 1 - r.IntN(10); i >= 0 {
				if _, err := f.Edit(f.Context(), plan[i].id, delay.Change{Cancel: true}); err == nil {
					plan = slices.Delete(plan, i, i+1)
				}
			}
		default:
			p := planned{
				name: fmt.Sprint(n, []string{"", "!"}[r.IntN(2)]), lane: randomLane(r),
				due: furthest + time.Duration(1+r.IntN(30))*100*ms,
			}
			p.id = f.add(p.lane, p.name, p.due)
			plan = append(plan, p)
		}
	}
	f.setAnswer(nil)
	checkAgainst(f, plan, append(got, f.advance(furthest+time.Minute)...))
}
