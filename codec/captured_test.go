package codec_test

import (
	"bytes"
	"compress/zlib"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

// The expected values are what the applications put in or were told; see testdata/frames.

func captured(t testing.TB, name string) codec.Frame {
	t.Helper()
	b, err := os.ReadFile(filepath.Join("testdata", "frames", name+".bin"))
	must(t, err)
	return b
}

func allCaptured(t testing.TB) map[string]codec.Frame {
	t.Helper()
	paths, err := filepath.Glob("testdata/frames/*.bin")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no captured frames: %v", err)
	}
	frames := map[string]codec.Frame{}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".bin")
		frames[name] = captured(t, name)
	}
	return frames
}

func decode(t testing.TB, f codec.Frame) *codec.Command {
	t.Helper()
	c, err := codec.Decode(f)
	must(t, err)
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func checkOrder(t *testing.T, key string, properties codec.Pairs, body []byte) {
	t.Helper()
	equal(t, "tag, key, property and body",
		[]string{
			properties.Get("TAGS"), strings.TrimSpace(properties.Get("KEYS")), properties.Get("customer"), string(body),
		},
		[]string{"unpaid", key, "张三", "cancel " + key})
}

func TestCapturedSends(t *testing.T) {
	timed := codec.Pair{Name: "__STARTDELIVERTIME", Value: "1900000000123"}
	level := codec.Pair{Name: "DELAY", Value: "3"}
	for name, want := range map[string]struct {
		code     codec.Code
		version  int32
		encoding codec.Encoding
		key      string
		queue    int32
		delay    codec.Pair
		id       string
	}{
		"ons-1.8.0-timed-send":      {310, 282, codec.JSON, "order-1", 2, timed, "AD6D881348134E0E2F2A7E86D8130000"},
		"ons-1.8.8.8-timed-send":    {310, 300, codec.JSON, "order-2", 3, timed, "AD6D8B8E48304E0E2F2A7E86DB8E0000"},
		"ali-ons-3.12.0-timed-send": {310, 121, codec.JSON, "order-9", 0, timed, ""},
		"java-4.9.7-send":           {310, 407, codec.JSON, "order-3", 3, level, "7F000001489D4E0E2F2A7E86EC2F0000"},
		"java-4.9.7-binary-send":    {310, 407, codec.Binary, "order-3", 0, level, "7F00000148BF4E0E2F2A7E86EFD60000"},
		"java-5.5.0-timer-send": {
			310, 513, codec.JSON, "order-10", 0, codec.Int("TIMER_DELAY_SEC", 600), "7F00000148E04E0E2F2A7E87645E0004",
		},
		"go-send": {10, 317, codec.JSON, "order-3", 1, level, "323035394748000000007e86ee200001"},
	} {
		t.Run(name, func(t *testing.T) {
			c := decode(t, captured(t, name))
			s, err := codec.ParseSend(c)
			must(t, err)
			equal(t, "head", c.Head,
				codec.Head{Encoding: want.encoding, Code: want.code, Version: want.version, Opaque: c.Opaque})
			equal(t, "names", []string{s.Group, s.Topic, s.Template}, []string{"GID_orders", "orders", "TBW102"})
			equal(t, "queue", s.Queue, want.queue)
			equal(t, "batch", s.Batch, false)
			equal(t, "delay", s.Properties.Get(want.delay.Name), want.delay.Value)
			equal(t, "id", s.Properties.Get("UNIQ_KEY"), want.id)
			checkOrder(t, want.key, s.Properties, s.Body)

			again, err := codec.ParseSend(decode(t, s.Command().Encode()))
			must(t, err)
			equal(t, "sent again", again, s)
		})
	}
}

func TestNumbersAndBooleansInFieldsBecomeText(t *testing.T) {
	f := captured(t, "ali-ons-3.12.0-timed-send")
	if !bytes.Contains(f, []byte(`"g":1798205982210`)) {
		t.Fatal("the capture has no bare number")
	}
	fields := decode(t, f).Fields
	equal(t, "fields", []string{fields.Get("g"), fields.Get("k")}, []string{"1798205982210", "false"})
}

func TestCapturedBatches(t *testing.T) {
	for _, name := range []string{"java-4.9.7-batch", "java-4.9.7-binary-batch", "go-batch"} {
		t.Run(name, func(t *testing.T) {
			s, err := codec.ParseSend(decode(t, captured(t, name)))
			must(t, err)
			equal(t, "batch", s.Batch, true)
			rest := s.Body
			for _, key := range []string{"order-4", "order-5"} {
				var e codec.BatchEntry
				before := rest
				e, rest, err = codec.NextBatchEntry(rest)
				must(t, err)
				checkOrder(t, key, e.Properties, e.Body)
				if name == "go-batch" { // Java 4.9.7 leaves off the last separator
					equal(t, "encoded again", e.Append(nil), before[:len(before)-len(rest)])
				}
			}
			equal(t, "bytes left", len(rest), 0)
		})
	}
}

func TestCapturedRecords(t *testing.T) {
	body := captured(t, "broker-4.9.7-pull-reply").Body()
	records, err := codec.ParseRecords(body)
	must(t, err)
	half, err := codec.ParseRecords(captured(t, "broker-4.9.7-check-back").Body())
	must(t, err)
	if records = append(records, half...); len(records) != 3 {
		t.Fatalf("%d records", len(records))
	}
	for i, want := range []struct {
		born, offset int64
		id           string
	}{
		{1798205973786, 0, "7F00000100007A1B0000000000000B14"},
		{1798205973813, 1, "7F00000100007A1B0000000000000BE3"},
		{1798205975362, 1, "7F00000100007A1B00000000000011E9"},
	} {
		r := records[i]
		equal(t, "topic", r.Topic, "payments")
		equal(t, "born time and offset", []int64{r.BornTime, r.QueueOffset}, []int64{want.born, want.offset})
		equal(t, "id", codec.OffsetID{Host: r.StoreHost, Offset: r.LogOffset}.String(), want.id)
	}
	checkOrder(t, "order-6", records[0].Properties, records[0].Body)
	// Up to the body, which covers the checksum; the broker leaves off the last separator after it.
	equal(t, "encoded again", records[0].Append(nil)[4:88], body[4:88])

	equal(t, "system flag", records[1].SysFlag, 0x301)
	inflating, err := zlib.NewReader(bytes.NewReader(records[1].Body))
	must(t, err)
	text, err := io.ReadAll(inflating)
	must(t, err)
	equal(t, "inflated body", string(text), strings.Repeat("0123456789", 500))
}

func TestCapturedRoutes(t *testing.T) {
	brokers := map[string]codec.Broker{
		"broker-a": {
			Name: "broker-a", Cluster: "rig", Addrs: map[int64]string{0: "127.0.0.1:31259", 1: "127.0.0.1:31267"},
		},
		"broker-b": {Name: "broker-b", Cluster: "rig", Addrs: map[int64]string{0: "127.0.0.1:31263"}},
	}
	for name, quoted := range map[string]bool{
		"namesrv-4.9.7-route-bare": false, "namesrv-4.9.7-route-quoted": true, "namesrv-4.9.7-cluster": false,
	} {
		r, err := codec.ParseRoute(captured(t, name).Body())
		must(t, err)
		equal(t, name+": quoted", r.QuotedIDs, quoted)
		equal(t, name+": brokers", len(r.Brokers), 2)
		for _, b := range r.Brokers {
			equal(t, name, b, brokers[b.Name])
			if q, ok := r.QueuesOn(b.Name); ok || !strings.HasSuffix(name, "cluster") {
				equal(t, name, q, codec.Queues{Broker: b.Name, Perm: 6, Read: 4, Write: 4})
			}
		}
	}
}

func TestRewritingARouteChangesOnlyItsAddresses(t *testing.T) {
	body := captured(t, "namesrv-5.5.0-route").Body()
	r, err := codec.ParseRoute(body)
	must(t, err)
	got, err := r.Rewrite(r.QuotedIDs, func(string, int64) (string, error) { return "proxy:19911", nil })
	must(t, err)
	equal(t, "body", string(got), strings.Replace(string(body), "127.0.0.1:31272", "proxy:19911", 1))
}

func TestRewritingCapturedIDsInPlace(t *testing.T) {
	f := captured(t, "broker-4.9.7-batch-reply")
	codec.SetOffsetIDHost(f.RawField("msgId"), netip.MustParseAddrPort("192.0.2.1:19911"))
	equal(t, "ids", decode(t, f).Fields.Get("msgId"),
		"C000020100004DC70000000000000000,C000020100004DC700000000000000E1")
}

func TestCapturedRecallHandle(t *testing.T) {
	text := decode(t, captured(t, "broker-5.5.0-timer-send-reply")).Fields.Get("recallHandle")
	h, err := codec.ParseRecallHandle(text)
	must(t, err)
	equal(t, "handle", h,
		codec.RecallHandle{
			Topic: "orders", Broker: "broker-a", Due: 1798206602001, UniqueKey: "7F00000148E04E0E2F2A7E87645E0004",
		})
	equal(t, "encoded again", h.String(), text)
}

func TestHeadAgreesWithDecodeAndDoesNotAllocate(t *testing.T) {
	for name, f := range allCaptured(t) {
		var h codec.Head
		allocs := testing.AllocsPerRun(10, func() { h, _ = f.Head() })
		equal(t, name, h, decode(t, f).Head)
		equal(t, name+": allocations", allocs, 0)
	}
}

func BenchmarkHead(b *testing.B) {
	f := captured(b, "ons-1.8.0-timed-send")
	b.ReportAllocs()
	for b.Loop() {
		_, _ = f.Head()
	}
}

func BenchmarkDecodeSend(b *testing.B) {
	f := captured(b, "ons-1.8.0-timed-send")
	b.ReportAllocs()
	for b.Loop() {
		c, _ := codec.Decode(f)
		_, _ = codec.ParseSend(c)
	}
}
