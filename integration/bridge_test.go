//go:build integration

package integration_test

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/bridge"
)

// bridgeStep runs a step that must succeed, and returns what it lists.
func bridgeStep[Row any](t testing.TB, step string, flags []string, more ...string) (rows []Row) {
	t.Helper()
	out, _ := rig.RunCommand(t, 0, slices.Concat([]string{"bridge", step, "--json"}, flags, more)...)
	for line := range strings.Lines(out) {
		var row Row
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		rows = append(rows, row)
	}
	return rows
}

func startBridge(t *testing.T, flags []string, more ...string) *rig.Daemon {
	t.Helper()
	return rig.StartCommand(t, "msg=copying", slices.Concat([]string{"bridge", "run"}, flags, more)...)
}

func bridgeFlags(t testing.TB, from, to rig.Endpoint, topic string, more ...string) []string {
	return append([]string{"--data-dir", t.TempDir(), "--from", string(from), "--to", string(to), "--topic", topic},
		more...)
}

// catchUpAndVerify returns how many messages are intact.
func catchUpAndVerify(t testing.TB, flags []string) (intact int) {
	t.Helper()
	bridgeStep[bridge.Status](t, "run", flags, "--once")
	for _, f := range bridgeStep[bridge.Finding](t, "verify", flags) {
		intact += int(f.Intact)
	}
	return intact
}

// fill sends n messages to a broker's queues in turn, and returns their keys.
func fill(t *testing.T, broker *rig.Conn, topic string, queues, n int, properties ...codec.Pair) []string {
	t.Helper()
	keys, sends := make([]string, n), make([]*codec.Command, n)
	for i := range keys {
		keys[i] = rig.Unique("order")
		send := rig.NewSend(topic, i%queues, keys[i], properties...)
		send.BornTime -= int64(n - i) // so that no two entries of a batch share one
		sends[i] = send.Command()
	}
	mustAcceptAll(t, broker, 64, sends)
	return keys
}

// checkOrder checks that each source queue's messages first appear, all and in order, in the
// target queue that is theirs. It returns the number of repeats.
func checkOrder(t *testing.T, originals, copies []rig.Stored, targetQueue func(rig.Stored) int) (repeats int) {
	t.Helper()
	firsts := map[string]rig.Stored{}
	for _, s := range copies {
		if _, seen := firsts[s.Key()]; seen {
			repeats++
		} else {
			firsts[s.Key()] = s
		}
	}
	for i, s := range originals {
		c, ok := firsts[s.Key()]
		if !ok || int(c.Queue) != targetQueue(s) || !bytes.Equal(c.Body, s.Body) || c.SysFlag != s.SysFlag ||
			c.Properties.Get(codec.PropertyUniqueKey) != s.Properties.Get(codec.PropertyUniqueKey) {
			t.Fatalf("the copy of %+v is %+v", s, c)
		}
		if s.QueueOffset > 0 && c.QueueOffset <= firsts[originals[i-1].Key()].QueueOffset {
			t.Fatalf("%s has overtaken %s", s.Key(), originals[i-1].Key())
		}
	}
	return repeats
}

// compressed returns text 200 times over, as each of RocketMQ's three formats has it, by system flag.
func compressed(t *testing.T, text string) (plain []byte, bodies map[int32][]byte) {
	t.Helper()
	plain = bytes.Repeat([]byte(text), 200)
	var deflated bytes.Buffer
	w := zlib.NewWriter(&deflated)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	encoder, err := zstd.NewWriter(nil)
	must(t, err)

	// An LZ4 frame of one block: the text, a match that repeats it, and the text again, as a block ends in literals.
	literals, match := byte(len(text))<<4, len(plain)-2*len(text)-19
	block := append(append([]byte{literals | 15}, text...), byte(len(text)), 0)
	block = append(append(block, bytes.Repeat([]byte{255}, match/255)...), byte(match%255), literals)
	block = append(block, text...)
	lz4 := binary.LittleEndian.AppendUint32([]byte{0x04, 0x22, 0x4D, 0x18, 0x60, 0x40, 0x82}, uint32(len(block)))
	return plain, map[int32][]byte{
		0x001: deflated.Bytes(), 0x301: deflated.Bytes(), 0x101: append(append(lz4, block...), 0, 0, 0, 0),
		0x201: encoder.EncodeAll(plain, nil),
	}
}

func TestBridgeMergesBrokersAndLeavesCompressedBodiesAlone(t *testing.T) {
	t.Parallel()
	clusters := rig.SharedClusters(t)
	source, target := clusters[rig.V497], clusters[rig.V451].Endpoint()
	topic, renamed := source.Endpoint().NewTopic(t, "orders"), rig.Unique("purchases")
	plain, bodies := compressed(t, "paid 12.50; ")
	var packed []string
	for _, b := range source.Brokers {
		conn := rig.Dial(t, b.Addr)
		fill(t, conn, topic.Name, rig.QueuesPerBroker, 100)
		for sysFlag, body := range bodies {
			for range 2 { // these go as a batch, next to others that must not join it
				send := rig.NewSend(topic.Name, 0, rig.Unique("packed"))
				send.SysFlag, send.Body = sysFlag, body
				mustAccept(t, conn, send)
				packed = append(packed, send.Properties.Get(codec.PropertyKeys))
			}
		}
		fill(t, conn, topic.Name, rig.QueuesPerBroker, 20, rig.Pair(startDeliverTime, "9000000000000"))
	}
	originals := source.Endpoint().AwaitStored(t, topic.Name, 240+len(packed))

	flags := bridgeFlags(t, source.Endpoint(), target, topic.Name+"="+renamed)
	bridgeStep[bridge.TopicPlan](t, "plan", flags, "--queues", "3")
	if intact := catchUpAndVerify(t, flags); intact != len(originals) {
		t.Errorf("%d of %d are intact", intact, len(originals))
	}
	checkOrder(t, originals, target.Read(t, renamed), func(s rig.Stored) int {
		return (int(s.Broker[len(s.Broker)-1]-'a')*rig.QueuesPerBroker + int(s.Queue)) % 3
	})
	consumer := rig.Java497.Consumer(t, rig.ConsumerConfig{NameServer: target, Topic: renamed})
	for _, key := range packed {
		if got := consumer.Await(t, key); !bytes.Equal(got.Body, plain) {
			t.Errorf("%s is unpacked as %.40q", key, got.Body)
		}
	}
}

func TestOppositeBridgesBetweenRealBrokersDoNotLoop(t *testing.T) {
	t.Parallel()
	clusters := rig.SharedClusters(t)
	a, b := clusters[rig.V451], clusters[rig.V550]
	topic := a.Endpoint().NewTopic(t, "orders")
	b.Endpoint().CreateTopic(t, topic.Name, 2)
	// One knows the second cluster through tminus, and the other directly.
	forth, back := bridgeFlags(t, a.Endpoint(), b.Proxy(t).Endpoint, topic.Name), bridgeFlags(t, b.Endpoint(),
		a.Endpoint(), topic.Name)
	runs := []*rig.Daemon{startBridge(t, forth), startBridge(t, back)}
	fill(t, rig.Dial(t, a.Brokers[0].Addr), topic.Name, topic.Queues, 200)
	fill(t, rig.Dial(t, b.Brokers[0].Addr), topic.Name, 2, 100)
	for _, c := range []*rig.Cluster{a, b} {
		c.Endpoint().AwaitStored(t, topic.Name, 300)
	}
	// verify waits until a bridge has dealt with all that its source holds, the other's copies included.
	for _, flags := range [][]string{forth, back} {
		var seen int64
		for _, f := range bridgeStep[bridge.Finding](t, "verify", flags) {
			seen += f.Intact + f.Echoes
		}
		if seen != 300 {
			t.Errorf("verify accounts for %d messages, want 300", seen)
		}
	}
	for i, c := range []*rig.Cluster{a, b} {
		if runs[i].Stop(t); len(c.Endpoint().Read(t, topic.Name)) != 300 {
			t.Errorf("%s holds %d messages, want 300", c.Version, len(c.Endpoint().Read(t, topic.Name)))
		}
	}
}

func TestBridgeNeedsNoAdministratorOnEitherSide(t *testing.T) {
	rig.OnTurn(t, 0)
	rig.GuardedClusters(t)
	// These come while the machine is quiet: a JVM hangs up on a handshake that takes it too long.
	warmUpTLS(t, rig.GuardedCluster(t, rig.V497))
	warmUpTLS(t, rig.GuardedCluster(t, rig.V550))
	t.Parallel()
	for _, way := range [][2]rig.Version{{rig.V497, rig.V550}, {rig.V550, rig.V497}} {
		source, target := rig.GuardedCluster(t, way[0]), rig.GuardedCluster(t, way[1])
		topic, group := source.Endpoint().NewTopic(t, "orders"), rig.Unique("GID_billing")
		conn := rig.Dial(t, source.Brokers[0].Addr).As(rig.Administrator.Credentials)
		fill(t, conn, topic.Name, 1, 40)
		retry := rig.NewSend("%RETRY%"+group, 0, rig.Unique("retry"), rig.Pair("RETRY_TOPIC", topic.Name))
		retry.Group, retry.TemplateQueues, retry.ReconsumeTimes, retry.MaxReconsumeTimes = group, 1, 20, new(int32(99))
		source.Endpoint().CreateTopic(t, retry.Topic, 1)
		mustAccept(t, conn, retry)
		conn.Call(t, rig.QueueRequest(codec.UpdateConsumerOffset, group, topic.Name, 0, rig.Pair("commitOffset", "10")))
		source.Endpoint().AwaitStored(t, retry.Topic, 1)

		flags := bridgeFlags(t, source.Endpoint(), target.Endpoint(), topic.Name, "--group", group,
			"--from-access-key", rig.Reader.AccessKey, "--from-secret-key", rig.Reader.SecretKey, "--to-tls",
			"--to-tls-ca", rig.Trusted.CA)
		as := func(a rig.Account) []string {
			return append(slices.Clone(flags), "--to-access-key", a.AccessKey, "--to-secret-key", a.SecretKey)
		}
		_, complaint := rig.RunCommand(t, 1, append([]string{"bridge", "plan"}, as(rig.Reader)...)...)
		if !strings.Contains(complaint, "--to-access-key") {
			t.Errorf("a plan for an account that may not send: %s", complaint)
		}
		if intact := catchUpAndVerify(t, as(rig.Writer)); intact != 31 {
			t.Errorf("%d are intact, want 30 and a retry", intact)
		}
		conn.Call(t, rig.QueueRequest(codec.UpdateConsumerOffset, group, topic.Name, 0, rig.Pair("commitOffset", "25")))
		bridgeStep[bridge.Placement](t, "cutover", as(rig.Writer))
		reply := rig.Dial(t, target.Brokers[0].Addr).As(rig.Reader.Credentials).Call(t,
			rig.QueueRequest(codec.QueryConsumerOffset, group, topic.Name, 0))
		if got := reply.Fields.Get("offset"); got != "15" {
			t.Errorf("on %s the group is at %q, want 15", way[1], got)
		}

		stored, err := os.ReadFile(filepath.Join(flags[1], "checkpoint.json"))
		must(t, err)
		checkNoSecret(t, "the checkpoint", stored)
	}
}

func TestBridgeOutlastsTheDeathOfEitherSide(t *testing.T) {
	t.Parallel()
	source, target := rig.StartEmbedded(t), rig.StartEmbedded(t)
	topic := source.Endpoint.NewTopic(t, "orders")
	flags, total := bridgeFlags(t, source.Endpoint, target.Endpoint, topic.Name), 0
	for i, side := range []*rig.Tminus{target, source} {
		total += len(fill(t, rig.Dial(t, string(source.Endpoint)), topic.Name, topic.Queues, 600))
		run := startBridge(t, flags, "--rate", "400")
		target.Endpoint.AwaitStored(t, topic.Name, 600*i+100)
		side.Kill()
		if side == source {
			run.Await(t, "a queue is stalled")
		}
		side.Start(t)
		bridgeStep[bridge.Finding](t, "verify", flags)
		run.Stop(t)
	}
	originals := source.Endpoint.Read(t, topic.Name)
	repeats := checkOrder(t, originals, target.Endpoint.Read(t, topic.Name),
		func(s rig.Stored) int { return int(s.Queue) })
	if repeats > 0 || len(originals) != total {
		t.Errorf("%d repeats, of %d messages", repeats, len(originals))
	}
}
