//go:build integration

package integration_test

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const day = 24 * time.Hour

// A refusal is a send that must get code 13, with a remark that has all of mentions.
type refusal struct {
	name     string
	send     *codec.Send
	mentions []string
}

func refusals(topic string) []refusal {
	var all []refusal
	add := func(why, name, value string, mentions ...string) {
		all = append(all,
			refusal{why + "/" + name + "=" + value, rig.NewSend(topic, 0, why, rig.Pair(name, value)), mentions})
	}

	for _, name := range []string{
		codec.PropertyDelayLevel, timerDelaySec, timerDelayMS, timerDeliverMS, startDeliverTime,
	} {
		for _, value := range []string{"tomorrow", "1.5", "1e3", "0x10", "1 2"} {
			add("not an integer", name, value, name, value)
		}
	}

	tooFar := 401 * day
	add("too far", timerDelaySec, strconv.Itoa(int(tooFar.Seconds())), "max-delay")
	add("too far", timerDelayMS, strconv.Itoa(int(tooFar.Milliseconds())), "max-delay")
	add("too far", timerDeliverMS, rig.Now().Add(tooFar).String(), "max-delay")
	add("too far", startDeliverTime, rig.Now().Add(tooFar).String(), "max-delay")

	// Each of these wraps round to the past, or to the next second, in some 64-bit unit.
	nowPlus2to64 := new(big.Int).Add(big.NewInt(int64(rig.Now())), new(big.Int).Lsh(big.NewInt(1), 64)).String()
	largest := strconv.Itoa(math.MaxInt64)
	for name, values := range map[string][]string{
		timerDelaySec: {
			largest, "9223372036854776", "18446744073709552", "9223372037", "18446744074", "18446744073709551616",
		},
		timerDelayMS:     {largest, "9223372036855", "18446744073710", "18446744073709551616"},
		timerDeliverMS:   {largest, nowPlus2to64, (rig.Now() + 18446744073710).String()},
		startDeliverTime: {largest, nowPlus2to64, (rig.Now() + 18446744073710).String()},
	} {
		for _, value := range values {
			add("overflow", name, value, name, value)
		}
	}

	for _, delay := range []codec.Pair{
		rig.Pair(codec.PropertyDelayLevel, "2"), rig.Pair(timerDelaySec, "2"), rig.Pair(timerDelayMS, "2000"),
		rig.Pair(timerDeliverMS, rig.Now().Add(time.Hour).String()),
		rig.Pair(startDeliverTime, rig.Now().Add(time.Hour).String()),
	} {
		all = append(all,
			refusal{"batch header/" + delay.Name, newBatch(topic, codec.Pairs{delay}, nil), []string{"batch"}})
	}
	add("no name", "TMINUS_CANCEL", "true", "TMINUS_TIMER")
	add("long name", "TMINUS_TIMER", strings.Repeat("n", 256), "256", "255")
	add("empty name", "TMINUS_TIMER", " ", "empty")
	return all
}

// newBatch returns a batch of two, with the given properties in its header and in its last entry.
func newBatch(topic string, header, last codec.Pairs) *codec.Send {
	send := rig.NewSend(topic, 0, "batch")
	send.Batch, send.Properties = true, header
	send.Body = (&codec.BatchEntry{Body: []byte("first")}).Append(nil)
	send.Body = (&codec.BatchEntry{Body: []byte("last"), Properties: last}).Append(send.Body)
	return send
}

func checkRefusal(t *testing.T, name string, code int, remark string, mentions ...string) {
	t.Helper()
	if code != int(codec.MessageIllegal) {
		t.Errorf("%s: got code %d (%s), want 13", name, code, remark)
		return
	}
	for _, word := range mentions {
		if !strings.Contains(strings.ToLower(remark), strings.ToLower(word)) {
			t.Errorf("%s: the remark %q does not mention %q", name, remark, word)
		}
	}
}

func TestImpossibleDelaysAreRefusedAndNotStored(t *testing.T) {
	t.Parallel()
	for mode, v := range map[string]rig.Version{"exact": rig.V497, "level": rig.V451, "timer": rig.V550} {
		inParallel(t, mode, func(t *testing.T) {
			cluster := rig.SharedCluster(t, v)
			tminus := cluster.Proxy(t, "--delay-mode", mode)
			topic := tminus.Endpoint.NewTopic(t, "orders", "broker-a")
			conn := rig.Dial(t, tminus.Endpoint.BrokerAddr(t, "broker-a", codec.MasterID))

			for _, r := range refusals(topic.Name) {
				reply := conn.Call(t, r.send.Command())
				checkRefusal(t, r.name, int(reply.Code), reply.Remark, r.mentions...)
			}
			if !strings.Contains(tminus.Log(t), "tomorrow") {
				t.Error("the first refusal was not logged with its value")
			}

			// Two sends that are accepted: one just inside the limit, and one that
			// reaches the topic after any refused message with a short delay would.
			mustAccept(t, conn,
				rig.NewSend(topic.Name, 0, "held", rig.Pair(startDeliverTime, rig.Now().Add(399*day).String())))
			mustAccept(t, conn, rig.NewSend(topic.Name, 0, "last", rig.Pair(timerDelaySec, "4")))
			if got := cluster.Endpoint().AwaitStored(t, topic.Name, 1); len(got) != 1 || got[0].Key() != "last" {
				t.Errorf("the topic has %d messages, first %q; want only the accepted one", len(got), got[0].Properties)
			}
			expectHeld(t, tminus, 1)
		})
	}
}

func TestApplicationsSeeWhyADelayWasRefused(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, rig.V497)
	for _, lib := range []*rig.Library{rig.ONS180, rig.Java497, rig.Go} {
		inParallel(t, lib.Name, func(t *testing.T) {
			tminus := cluster.Proxy(t, "--max-delay", "40d")
			topic := tminus.Endpoint.NewTopic(t, "orders")
			refused := func(
				name string, cfg rig.ProducerConfig, mode rig.Mode, mention string, messages ...rig.Message,
			) {
				cfg.NameServer = tminus.Endpoint
				_, err := lib.Producer(t, cfg).Try(mode, messages...)
				checkRefusal(t, name, rig.ResponseCode(err), fmt.Sprint(err), mention)
			}
			tooFar := newTimedMessage(topic, rig.Now().Add(41*day))

			refused("too far", rig.ProducerConfig{}, rig.Sync, "max-delay", tooFar)
			refused("transaction", rig.ProducerConfig{Transactional: true}, rig.Commit, "max-delay", tooFar)
			if lib.Has(rig.Batches) {
				refused("batch", rig.ProducerConfig{}, rig.Batch, "message 2", newMessage(topic), tooFar)
			}

			if got := cluster.Endpoint().Read(t, topic.Name); len(got) != 0 {
				t.Errorf("the topic has %d messages, first %s", len(got), got[0].Key())
			}
			expectHeld(t, tminus, 0)
		})
	}
}

func TestOddButHarmlessDelaysAreAccepted(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t, rig.V497)
	tminus := cluster.Proxy(t)
	topic := tminus.Endpoint.NewTopic(t, "orders", "broker-a")
	retries := tminus.Endpoint.CreateTopic(t, "%RETRY%"+rig.Unique("GID_raw"), 1, "broker-a")
	deadLetters := tminus.Endpoint.CreateTopic(t, "%DLQ%"+rig.Unique("GID_raw"), 1, "broker-a")
	conn := rig.Dial(t, tminus.Endpoint.BrokerAddr(t, "broker-a", codec.MasterID))
	inAnHour := rig.Now().Add(time.Hour)

	for _, tc := range []struct {
		topic rig.Topic
		delay codec.Pair
		held  bool
	}{
		{topic, rig.Pair(startDeliverTime, " +"+inAnHour.String()+" "), true},
		// Past the table, and 0 and -1 if cut to 32 bits.
		{topic, rig.Pair(codec.PropertyDelayLevel, "4294967296"), true},
		{topic, rig.Pair(codec.PropertyDelayLevel, strconv.Itoa(math.MaxInt64)), true},

		{topic, rig.Pair(startDeliverTime, ""), false},
		{topic, rig.Pair(startDeliverTime, rig.Now().Add(-time.Second).String()), false},
		{topic, rig.Pair(startDeliverTime, (inAnHour / 1000).String()), false}, // epoch seconds
		{topic, rig.Pair(codec.PropertyDelayLevel, "0"), false},
		{topic, rig.Pair(timerDelayMS, "0"), false},
		// A second ahead, if its milliseconds wrap round.
		{topic, rig.Pair(timerDelaySec, strconv.Itoa(-math.MaxInt64)), false},
		{retries, rig.Pair(startDeliverTime, inAnHour.String()), false},
		{deadLetters, rig.Pair(timerDelaySec, "3600"), false},
	} {
		send := rig.NewSend(tc.topic.Name, 0, rig.Unique("odd"), tc.delay)
		send.MaxReconsumeTimes = new(int32(16))
		// Only a broker can give a queue offset.
		offset := mustAccept(t, conn, send).Fields.Get("queueOffset")
		if held := offset == "-1"; held != tc.held {
			t.Errorf("%q to %s got queue offset %s, want held = %t", tc.delay, tc.topic.Name, offset, tc.held)
		}
	}
}
