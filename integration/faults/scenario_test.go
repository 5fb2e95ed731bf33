//go:build integration

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const defaultShards = 16

type store int

const (
	standalone store = iota
	sentinel
	cluster
	pebble
)

// scenario is a deployment, and what happens to it.
type scenario struct {
	name  string
	store store
	// brokers starts the upstream. Without it, that is the embedded broker.
	brokers func(testing.TB) *upstream
	// heavy says that the upstream has three JVMs. Few such scenarios run at a time.
	heavy bool
	// sharers is how many replicas share a Redis, if not three.
	sharers int

	relayed  bool // each replica's link to Sentinel or Cluster can fail, as it always can to a standalone Redis
	named    bool // there are named timers and transactions too
	consumed bool // there are consumers too, over gRPC and ONS HTTP
	skewed   bool // the replicas' clocks are 30 s apart
	// distant is how long Redis's replies take to reach the last replica, which can
	// read Redis's clock no better than that.
	distant time.Duration
	flags   []string

	// faults each strike once a round, in a random order: alone, or if mixed two at a
	// time, which takes an even number.
	faults []fault
	mixed  bool
	// rounds is for the full suite, and short for a sample, which 0 leaves it out of.
	rounds, short int

	// breaks is the rule that a deliberately broken variant must be caught at.
	breaks rule
}

// world is a scenario in progress.
type world struct {
	*testing.T
	scenario
	random    *rand.Rand
	upstream  *upstream
	redis     *rig.RedisGroup
	replicas  []*replica
	traffic   *traffic
	names     *namedTraffic    // or nil
	consumers *consumerTraffic // or nil
	reader    *reader
	history   history
	struck    int // faults so far
	hits      []hit
	cancels   map[string]operatorCancel // by key
	advanced  time.Duration             // the test clock, in all
}

func fullSuite() bool { return os.Getenv("TMINUS_FAULTS") == "all" }

var freshSeed = rand.Uint64()

func seed(t *testing.T) uint64 {
	if text := os.Getenv("TMINUS_FAULT_SEED"); text != "" {
		n, err := strconv.ParseUint(text, 10, 64)
		must(t, err)
		return n
	} else if fullSuite() {
		return freshSeed
	}
	rotation, _ := rig.Rotation()
	return uint64(rotation)
}

// sample picks three short scenarios, and one broken variant that the checker must catch.
func sample(all []scenario) []scenario {
	var sound, broken []scenario
	for _, sc := range all {
		switch {
		case sc.short == 0:
		case sc.breaks == "":
			sound = append(sound, sc)
		default:
			broken = append(broken, sc)
		}
	}
	return append(rig.Sample(3, sound), rig.Sample(1, broken)...)
}

// turns keeps scenarios from starving one another into faults of their own.
var (
	turns      = make(chan struct{}, 4)
	heavyTurns = make(chan struct{}, 2)
)

// takeTurn first waits for a place in each of the further limits.
func takeTurn(t *testing.T, limits ...chan struct{}) {
	t.Parallel()
	for _, limit := range append(limits, turns) {
		limit <- struct{}{}
		t.Cleanup(func() { <-limit })
	}
}

// repeatCommand doubles the dollar for make, and quotes it for both shells.
func repeatCommand(seed uint64, test string) string {
	return fmt.Sprintf(`TMINUS_FAULT_SEED=%d make faults ARGS='-run "%s$$"'`, seed, test)
}

func TestTheRepeatCommandRunsOneScenario(t *testing.T) {
	// make prints its recipe, and a second shell prints that recipe's arguments.
	script := repeatCommand(7, "TestFaults/Some") +
		` -n --no-print-directory | sed 's|integration/run|printf "<%s>"|' | sh`
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Dir = "../.."
	if out, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "<-run><TestFaults/Some$>") {
		t.Errorf("%s: got %q and error %v", script, out, err)
	}
}

func (sc scenario) run(t *testing.T, rounds int) {
	if sc.heavy {
		takeTurn(t, heavyTurns)
	} else {
		takeTurn(t)
	}
	seed, stream := seed(t), crc64.Checksum([]byte(sc.name), crc64.MakeTable(crc64.ISO))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d; to repeat: %s", seed, repeatCommand(seed, t.Name()))
		}
	})
	w := &world{T: t, scenario: sc, random: rand.New(rand.NewPCG(seed, stream))}
	w.deploy()
	w.traffic = startTraffic(w.upstream, w.replicas, rand.New(rand.NewPCG(seed, stream+1)))
	defer w.traffic.stop()
	defer func() { w.reader.line.close() }()
	if sc.named {
		w.names = w.startNamedTraffic()
		defer w.names.stop()
	}
	if sc.consumed {
		w.consumers = w.startConsumerTraffic()
		defer w.consumers.stop()
	}

	w.awaitFlow()
	for round := range rounds {
		for _, group := range w.deal(round) {
			began := w.strike(group)
			w.awaitFlow()
			w.history.troubles = append(w.history.troubles, span{int64(began), int64(rig.Now())})
		}
	}
	if w.breaks == repeated {
		w.awaitRepeats()
	}
	w.traffic.stop()
	if sc.named {
		w.drainNames()
	}
	if sc.consumed {
		w.drainConsumers()
	}
	w.drain()
	w.judge()
}

// deal returns a round's faults, in the groups that strike together.
func (w *world) deal(round int) (groups [][]fault) {
	faults := slices.Clone(w.faults)
	w.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	if !w.mixed {
		return slices.Collect(slices.Chunk(faults, 1))
	}
	if round == 0 { // so that every run has Redis fail together with a replica
		slices.SortStableFunc(faults, byTarget)
	}
	half := len(faults) / 2
	for i := range half {
		groups = append(groups, []fault{faults[i], faults[half+i]})
	}
	return groups
}

func byTarget(a, b fault) int { return cmp.Compare(a.target, b.target) }

func (w *world) deploy() {
	if w.brokers != nil {
		w.upstream = w.brokers(w)
	} else {
		w.upstream = startEmbedded(w, brokerLatency)
	}
	w.reader = w.upstream.newReader(w.upstream.addr)
	w.history.forgetful = w.store == pebble

	count, busy := cmp.Or(w.sharers, 3), map[uint8]bool{}
	for q := range int32(w.upstream.queues) {
		busy[delay.Lane{Broker: w.upstream.broker, Topic: topic, Queue: q}.Slot()%defaultShards] = true
	}
	if defaultShards-len(busy) >= defaultShards/count {
		w.Fatalf("the queues fall on %d shards, so a replica could have nothing in flight; rename the topic", len(busy))
	}
	switch w.store {
	case pebble:
		count = 1
	case standalone:
		w.redis = &rig.RedisGroup{Nodes: []*rig.Redis{rig.StartRedis(w)}}
	case sentinel:
		// --redis-wait must cover every replica: a second one could confirm writes for
		// a master that wakes during its own fail-over, and Sentinel would discard them.
		w.redis = rig.StartSentinels(w, 1)
	case cluster:
		w.redis = rig.StartRedisCluster(w, 1)
	}
	w.replicas = startReplicas(w, w.upstream, count, func(i int, r *replica) []string {
		flags := []string{"--levels", rig.LevelTable}
		switch w.store {
		case pebble:
		case standalone:
			var latency time.Duration
			if i == count-1 {
				latency = w.distant
			}
			r.link = startRelay(w, w.redis.Nodes[0].Addr, latency)
			flags = append(flags, "--redis", rig.RedisURL("redis", r.link.addr))
		case sentinel, cluster:
			url := w.redis.URL
			if w.relayed {
				r.link, url = startGroupRelay(w, w.redis, fmt.Sprint("127.0.1.", i+1))
			}
			flags = append(flags, "--redis", url, "--redis-wait", "1")
		}
		if w.consumed {
			flags = append(flags, consumerFlags...)
		}
		if w.skewed {
			flags = append(flags, fmt.Sprintf("--skew=%ds", 30*(i-1)))
		}
		return slices.Concat(flags, w.upstream.flags, w.flags)
	})
}

// awaitFlow waits until every replica leads its share and has accepted a message,
// and every queue has had one released. So each fault strikes all of that, and all
// of it must recover unaided.
func (w *world) awaitFlow() {
	if w.store != pebble && (w.breaks == "" || w.struck == 0) {
		awaitSpread(w, defaultShards, w.replicas...)
	}
	rig.Eventually(w, w.reader.catchUp)
	released, accepted := slices.Clone(w.reader.held), make([]int64, len(w.replicas))
	for i := range accepted {
		accepted[i] = w.traffic.held[i].Load()
	}
	rig.Eventually(w, func() error {
		if err := w.reader.catchUp(); err != nil {
			return err
		}
		for i, n := range accepted {
			if w.traffic.held[i].Load() == n {
				return fmt.Errorf("replica %d accepts nothing", i)
			}
		}
		for q, n := range released {
			if w.reader.held[q] == n {
				return fmt.Errorf("nothing is released to queue %d", q)
			}
		}
		return nil
	})
	if w.consumed {
		w.awaitConsumption()
	}
}

// awaitRepeats keeps the traffic going until a broken variant has had its chance, however slow the machine.
func (w *world) awaitRepeats() {
	enough := repeatsIn(w.reader.records) + 20
	rig.Eventually(w, func() error {
		if err := w.reader.catchUp(); err != nil || repeatsIn(w.reader.records) >= enough {
			return err
		}
		return errors.New("the broken variant repeats too little")
	})
}

func repeatsIn(records []record) int {
	keys := map[string]bool{}
	for _, r := range records {
		keys[r.key] = true
	}
	return len(records) - len(keys)
}

func (w *world) pause(most time.Duration) { time.Sleep(time.Duration(w.random.Int64N(int64(most)))) }

// aim waits for a random moment, which half the time is while a wave is being released.
func (w *world) aim() {
	if w.random.IntN(2) == 0 {
		now := rig.Now()
		(now + wave - now%wave).Wait()
		w.pause(brokerLatency)
	} else {
		w.pause(wave * time.Millisecond)
	}
}

// inflict strikes while the victim has something in flight.
func (w *world) inflict(f fault, victim *replica) (heal func()) {
	if f.ambushes {
		return f.strike(w, victim)
	}
	where := beforeSettling
	if f.target == theBroker {
		where = beforeSending
	}
	w.ambush(f.name, victim, where, func(delay.ID) { heal = f.strike(w, victim) })
	return heal
}

// strike has faults overlap, each with a victim of its own, and returns when the first began.
func (w *world) strike(faults []fault) (began rig.Millis) {
	// Redis is the last to be struck and the first to be healed: a replica needs it to start.
	slices.SortStableFunc(faults, byTarget)
	victims := w.random.Perm(len(w.replicas))
	var heals []func()
	for i, f := range faults {
		w.struck++
		victim, first := victims[i], len(w.hits)
		heal := w.inflict(f, w.replicas[victim])
		start := rig.Millis(w.hits[first].at)
		began = cmp.Or(began, start)
		heals = append(heals, func() {
			start.Add(f.lasts).Wait()
			if heal(); f.leaves != "" {
				o := outage{int64(start), int64(rig.Now()), victim, f.leaves}
				if f.target != oneReplica {
					o.replica = everyReplica
				}
				w.history.outages = append(w.history.outages, o)
			}
			if w.store != pebble {
				w.Logf("%s (replica %d) from %d, for %s", f.name, victim, start, rig.Now().Sub(start))
			}
		})
	}
	for _, heal := range slices.Backward(heals) {
		heal()
	}
	return began
}

// drain waits for what is owed, until the broker has long had nothing new. Then it
// waits for the store to empty, since only then are all repeats in.
func (w *world) drain() {
	w.history.sends = w.traffic.sends
	for key, c := range w.cancels {
		s := w.history.sends[key]
		s.cancelled = c.at
		s.warned = c.warned
	}
	readers := []*reader{w.reader}
	if spare := w.upstream.spare; spare != nil {
		// It comes first, since what a hung broker stores when it wakes is the repeat.
		readers = []*reader{w.upstream.newReader(spare.Addr), w.reader}
		defer readers[0].line.close()
	}
	owed, patience := map[string]bool{}, 30*time.Second
	for key, s := range w.history.sends {
		if w.history.owes(s) {
			owed[key] = true
		}
	}
	if w.breaks != "" {
		patience = 0
	}
	rig.Now().Add((longestDelay + wave) * time.Millisecond).Wait()
	read := make([]int, len(readers))
	for news := time.Now(); len(owed) > 0 && time.Since(news) < patience; time.Sleep(50 * time.Millisecond) {
		for i, r := range readers {
			rig.Eventually(w, r.catchUp)
			for ; read[i] < len(r.records); read[i]++ {
				delete(owed, r.records[read[i]].key)
				news = time.Now()
			}
		}
	}
	if w.breaks == "" {
		if len(owed) > 0 {
			w.Errorf("%d messages did not arrive unaided", len(owed))
		}
		w.awaitEmpty()
	}
	if w.breaks == lost {
		w.awaitNoneHeld()
	}
	for _, r := range readers {
		rig.Eventually(w, r.catchUp)
		for _, stored := range r.records {
			stored.rerouted = r != w.reader
			// What waited through an advance of the test clock states a due time that much earlier.
			if stored.id != "" && stored.due+w.advanced.Milliseconds() <= stored.stored {
				stored.due += w.advanced.Milliseconds()
			}
			w.history.records = append(w.history.records, stored)
		}
	}
}

// awaitEmpty restarts a replica, which counts the store as it starts.
func (w *world) awaitEmpty() {
	r := w.replicas[0]
	rig.Eventually(w, func() error {
		if slices.Contains(w.flags, "--volatile") {
			losePower.strike(w, r)()
		} else {
			restart.strike(w, r)()
		}
		if r.Held != 0 || r.Parked != 0 {
			time.Sleep(time.Second)
			return fmt.Errorf("%d messages are still held, and %d parked", r.Held, r.Parked)
		}
		return nil
	})
	time.Sleep(100 * time.Millisecond) // Apache's broker indexes a message a moment after it answers
}

// awaitNoneHeld shows that what is missing is not merely late. It asks a running
// replica, since restarting a broken one could itself lose what is left.
func (w *world) awaitNoneHeld() {
	gauges := regexp.MustCompile(`(?m)^tminus_(?:held|parked)_messages\S* (\S+)$`)
	rig.Eventually(w, func() error {
		_, text := w.replicas[0].get(w.T, "/metrics")
		counts := gauges.FindAllStringSubmatch(text, -1)
		if len(counts) == 0 || slices.ContainsFunc(counts, func(m []string) bool { return m[1] != "0" }) {
			return fmt.Errorf("the store is not known to be empty: %q", counts)
		}
		return nil
	})
}

func (w *world) judge() {
	planned := len(w.history.outages)
	w.readJournals()
	w.checkHits()
	for _, f := range w.faults {
		if f.confirm != nil && w.breaks == "" {
			f.confirm(w)
		}
	}
	var acked, cancels int
	for _, s := range w.history.sends {
		acked, cancels = acked+int(min(s.acked, 1)), cancels+int(min(s.cancelled, 1))
	}
	if w.breaks == "" && cancels == 0 {
		w.Errorf("no cancel was confirmed, so none was checked")
	}
	repeats := repeatsIn(w.history.records)
	w.Logf("seed %d: %d faults and %d stalls; %d sent, %d acknowledged, %d cancelled, %d delivered, %d repeats",
		seed(w.T), w.struck, len(w.history.outages)-planned, len(w.history.sends), acked, cancels,
		len(w.history.records)-repeats, repeats)

	v := w.history.check()
	if w.named {
		w.judgeNames(v)
	}
	if w.consumed {
		w.judgeConsumers(v)
	}
	if w.breaks != "" {
		if len(v[w.breaks]) == 0 {
			w.Errorf("the checker found nothing %s", w.breaks)
		}
		w.Logf("caught: %d %s", len(v[w.breaks]), w.breaks)
		return
	}
	for broken, instances := range v {
		w.Errorf("%d %s, such as %q", len(instances), broken, instances[:min(len(instances), 5)])
	}
}
