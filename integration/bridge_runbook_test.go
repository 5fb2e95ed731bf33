//go:build integration

package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bridge"
)

// TestBridgeRunbook follows docs/migration.md, step by step.
func TestBridgeRunbook(t *testing.T) {
	rig.OnTurn(t, 3)
	t.Parallel()
	const instance, backlog, lastLevelUnderAMinute = "MQ_INST_1_runbook", 2000, "5"
	clusters := rig.SharedClusters(t)
	old, fresh := clusters[rig.V451], clusters[rig.V550].Proxy(t).Endpoint
	topic, group := rig.Topic{Name: rig.Unique("orders")}, rig.Unique("GID_billing")
	oldTopic, oldGroup := instance+"%"+topic.Name, instance+"%"+group
	topic.Queues = old.Endpoint().CreateTopic(t, oldTopic, rig.QueuesPerBroker).Queues
	oldBroker := rig.Dial(t, old.Brokers[0].Addr)

	// The application, which loses its instance id in the move.
	before, after := rig.ONS180.In(instance), rig.ONS180
	load := startLoad(t, before.Producer(t, rig.ProducerConfig{NameServer: old.Endpoint()}), topic)
	keys := fill(t, oldBroker, oldTopic, topic.Queues, backlog)
	consuming := rig.ConsumerConfig{NameServer: old.Endpoint(), Group: group, Topic: topic.Name}
	first := before.Consumer(t, consuming)
	awaitKeys(t, keys, first)

	// Plan and run. A second group, which has consumed nothing, makes all of the topic a backlog.
	dir := []string{"--data-dir", t.TempDir()}
	ends := slices.Concat(dir, []string{
		"--from", string(old.Endpoint()), "--from-namespace", instance, "--to", string(fresh), "--topic", topic.Name,
		"--group", group + "," + rig.Unique("GID_audit"),
	})
	if p := bridgeStep[bridge.TopicPlan](t, "plan", ends)[0]; !p.Created || p.TargetQueues != topic.Queues ||
		p.Lag < backlog {
		t.Fatalf("the plan is %+v", p)
	}
	run := startBridge(t, ends, "--rate", "200")
	fresh.AwaitStored(t, topic.Name, 300)
	run.Kill()
	t.Logf("killed with %d of %d copied", len(fresh.Read(t, topic.Name)), len(old.Endpoint().Read(t, oldTopic)))
	run = startBridge(t, dir)

	// Stop the consumers. Their last act is to fail some messages, whose retries are then pending at the source.
	cutover := append([]string{"--group", group}, dir...)
	_, complaint := rig.RunCommand(t, 1, append([]string{"bridge", "cutover"}, cutover...)...)
	if !strings.Contains(complaint, "stop them all first") {
		t.Errorf("a cutover of a running group: %s", complaint)
	}
	first.Close(t)
	consuming.Reject = true
	failing := before.Consumer(t, consuming)
	rig.Eventually(t, func() error {
		if !slices.ContainsFunc(failing.All(), func(d rig.Delivery) bool { return d.Retries > 0 }) {
			return fmt.Errorf("none of %d failed messages has come back", len(failing.All()))
		}
		return nil
	})
	failing.Close(t)
	keys = append(keys, fill(t, oldBroker, oldTopic, topic.Queues, 200)...)
	// Those may all fire before a slow cutover ends. This one waits for as long as the delayed messages.
	retryTopic := "%RETRY%" + oldGroup
	retry := rig.NewSend(retryTopic, 0, rig.Unique("retry"), rig.Pair("RETRY_TOPIC", oldTopic),
		rig.Pair(codec.PropertyDelayLevel, lastLevelUnderAMinute))
	retry.Group, retry.ReconsumeTimes, retry.MaxReconsumeTimes = oldGroup, 3, new(int32(16))
	mustAccept(t, oldBroker, retry)
	delayedAt := rig.Now()
	delayed := fill(t, oldBroker, oldTopic, topic.Queues, 8, rig.Pair(codec.PropertyDelayLevel, lastLevelUnderAMinute))

	// Cut over, and start the consumers on the target.
	rig.Eventually(t, func() error { // the broker notices their leaving a moment later
		reply := oldBroker.Call(t, codec.NewRequest(codec.GetConsumerList, rig.Pair("consumerGroup", oldGroup)))
		if reply.Code == codec.Success {
			return fmt.Errorf("the group still has %s", reply.Body)
		}
		return nil
	})
	for _, p := range bridgeStep[bridge.Placement](t, "cutover", cutover) {
		if p.Repeats > 0 {
			t.Errorf("the cutover repeats messages, though no queues merge: %+v", p)
		}
	}
	cutoverAt := rig.Now()
	second := after.Consumer(t, rig.ConsumerConfig{NameServer: fresh, Group: group, Topic: topic.Name})

	// Move the producers, whose timed messages now work, and let the source's timers run out.
	moved := after.Producer(t, rig.ProducerConfig{NameServer: fresh})
	keys = append(keys, load.stop(t)...)
	load = startLoad(t, moved, topic)
	timed := newTimedMessage(topic, rig.Now().Add(1500*time.Millisecond))
	moved.Send(t, rig.Sync, timed)
	if got := second.Await(t, timed.Key); got.At < timed.DeliverAt {
		t.Errorf("a timed message came %s early", timed.DeliverAt.Sub(got.At))
	}
	for _, key := range delayed {
		if got := second.Await(t, key); got.At.Sub(delayedAt) < 9*time.Second {
			t.Errorf("%s, delayed by 9 s at the source, came after %s", key, got.At.Sub(delayedAt))
		}
	}
	keys = append(keys, load.stop(t)...)

	// Nothing is lost. A message that was failed counts only once it has come again.
	awaitKeys(t, keys, first, second)
	offsetAtSource := func(topic string, queue int) int64 {
		offset, err := oldBroker.Call(t,
			rig.QueueRequest(codec.QueryConsumerOffset, oldGroup, topic, queue)).Fields.Int64("offset")
		must(t, err)
		return offset
	}
	pending := 0
	done := offsetAtSource(retryTopic, 0)
	for _, s := range old.Endpoint().AwaitStored(t, retryTopic, int(done)+1)[done:] {
		if rig.Millis(s.StoreTime) > cutoverAt {
			pending++
		}
		rig.Eventually(t, func() error {
			if !slices.ContainsFunc(second.Of(s.Key()), func(d rig.Delivery) bool {
				return d.Retries == int(s.ReconsumeTimes) && d.Topic == topic.Name
			}) {
				return fmt.Errorf("retry %d of %s has not come: %+v", s.ReconsumeTimes, s.Key(), second.Of(s.Key()))
			}
			return nil
		})
	}
	if pending == 0 {
		t.Error("no retry was pending at the source at the cutover")
	}

	// Verify, and stop.
	var repeated int64
	for _, f := range bridgeStep[bridge.Finding](t, "verify", dir) {
		repeated += f.Repeated
		if f.Repeated > maxRepeats || f.Reordered > 0 ||
			f.Source.Topic == oldTopic && f.Intact < backlog/int64(topic.Queues) {
			t.Errorf("verify found %+v", f)
		}
	}
	run.Stop(t)

	// The same again, without the bridge's word for it.
	originals, copies := old.Endpoint().Read(t, oldTopic), fresh.Read(t, topic.Name)
	counted := checkOrder(t, originals, copies, func(s rig.Stored) int { return int(s.Queue) })
	if int64(counted) != repeated {
		t.Errorf("%d copies are repeats, and verify counted %d", counted, repeated)
	}
	firstTries := map[string]int{}
	for _, d := range second.All() {
		if d.Retries == 0 {
			firstTries[d.Key]++
		}
	}
	stoppedAt := map[int32]int64{}
	for queue := range topic.Queues {
		stoppedAt[int32(queue)] = offsetAtSource(oldTopic, queue)
	}
	again := 0
	for _, s := range originals {
		if s.QueueOffset < stoppedAt[s.Queue] {
			again += firstTries[s.Key()]
		} else if firstTries[s.Key()] == 0 {
			t.Errorf("%s, after where the group stopped, was skipped", s.Key())
		}
	}
	if again > 0 {
		t.Errorf("%d messages from before where the group stopped came again", again)
	}
	t.Logf("%d messages, %d retries pending at the cutover, %d copies repeated, %d consumed again",
		len(keys)+len(delayed), pending, counted, again)
}

// maxRepeats is what one crash may repeat in a queue: one request.
const maxRepeats = 256

// A steadyLoad sends a message every 20 ms.
type steadyLoad struct {
	end  func()
	keys []string
	err  error
}

func startLoad(t *testing.T, p *rig.Producer, topic rig.Topic) *steadyLoad {
	t.Helper()
	l, stopping := &steadyLoad{keys: sendRound(t, p, topic)}, make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() {
		for l.err == nil {
			select {
			case <-stopping:
				return
			case <-time.After(20 * time.Millisecond):
			}
			m := newMessage(topic)
			_, l.err = p.Try(rig.Sync, m)
			l.keys = append(l.keys, m.Key)
		}
	})
	l.end = sync.OnceFunc(func() {
		close(stopping)
		sending.Wait()
	})
	t.Cleanup(l.end)
	return l
}

// stop returns the keys of all that was sent.
func (l *steadyLoad) stop(t *testing.T) []string {
	t.Helper()
	l.end()
	must(t, l.err)
	return l.keys
}

// awaitKeys waits until one consumer or another has had each key.
func awaitKeys(t *testing.T, keys []string, consumers ...*rig.Consumer) {
	t.Helper()
	rig.Eventually(t, func() error {
		had := map[string]bool{}
		for _, c := range consumers {
			for _, d := range c.All() {
				had[d.Key] = true
			}
		}
		if left := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return had[key] }); len(left) > 0 {
			return fmt.Errorf("%d of %d messages have not been consumed, such as %s", len(left), len(keys), left[0])
		}
		return nil
	})
}
