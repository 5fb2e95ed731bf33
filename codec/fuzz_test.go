package codec_test

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tminus-mq/tminus/codec"
)

func FuzzFrame(f *testing.F) {
	for _, frame := range allCaptured(f) {
		f.Add([]byte(frame))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		c, err := codec.Decode(b)
		if err != nil {
			return
		}
		head, err := codec.Frame(b).Head()
		must(t, err)
		equal(t, "head", head, c.Head)
		_, _ = codec.ParseSend(c)
		again := decode(t, c.Encode())
		again.Encoding = c.Encoding // a very long name does not fit the binary form
		equal(t, "encoded again", again, c)
	})
}

// FuzzJSONText checks the header's strings against encoding/json, both ways.
func FuzzJSONText(f *testing.F) {
	f.Add("a\x01\"\\\u2028😀<", `\ud83d\ude00\ud83d\b`)
	f.Fuzz(func(t *testing.T, text, escaped string) {
		var theirs struct{ Remark string }
		if utf8.ValidString(text) {
			must(t, json.Unmarshal(codec.Head{}.Reply(0, text).Encode()[8:], &theirs))
			equal(t, "what we wrote", theirs.Remark, text)
		}
		quoted := `"` + escaped + `"`
		if utf8.ValidString(escaped) && json.Unmarshal([]byte(quoted), &theirs.Remark) == nil {
			equal(t, "what we read", decode(t, jsonFrame(`{"remark":`+quoted+`}`)).Remark, theirs.Remark)
		}
	})
}

// FuzzBodies covers records and batches.
func FuzzBodies(f *testing.F) {
	f.Add(captured(f, "broker-4.9.7-pull-reply").Body())
	f.Add(captured(f, "go-batch").Body())
	f.Fuzz(func(t *testing.T, b []byte) {
		if e, _, err := codec.NextBatchEntry(b); err == nil &&
			codec.PropertiesSize(e.Properties) <= codec.MaxPropertiesSize {
			again, _, err := codec.NextBatchEntry(e.Append(nil))
			must(t, err)
			equal(t, "entry", again.Append(nil), e.Append(nil))
		}
		raw, _, err := codec.NextRecord(bytes.Clone(b))
		if err != nil {
			return
		}
		body := bytes.Clone(raw.Decode().Body)
		raw.SetStoreHost(netip.MustParseAddrPort("192.0.2.1:1"))
		raw.CutProperty("TAGS")
		raw.TrimPropertyName("UNIQ_KEY", "UNIQ_")
		edited, err := codec.ParseRecords(raw.Bytes())
		must(t, err)
		equal(t, "records after editing", len(edited), 1)
		equal(t, "body after editing", edited[0].Body, body)
	})
}

func FuzzRoute(f *testing.F) {
	for name, frame := range allCaptured(f) {
		if strings.HasPrefix(name, "namesrv") {
			f.Add(frame.Body())
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := codec.ParseRoute(body)
		if err != nil {
			return
		}
		rewritten, err := r.Rewrite(false, func(string, int64) (string, error) { return "proxy:1", nil })
		must(t, err)
		after, err := codec.ParseRoute(rewritten)
		must(t, err)
		for _, b := range after.Brokers {
			for _, addr := range b.Addrs {
				equal(t, "address", addr, "proxy:1")
			}
		}
		for _, encoded := range [][]byte{r.Encode(), r.EncodeCluster()} {
			again, err := codec.ParseRoute(encoded)
			must(t, err)
			equal(t, "brokers", again.Brokers, r.Brokers)
		}
	})
}

func FuzzIDs(f *testing.F) {
	f.Add("C000020100002A9F0000000000001000")
	f.Add(codec.RecallHandle{Topic: "T", Broker: "b", UniqueKey: "u", HeldID: "h"}.String())
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := codec.ParseOffsetID(text); err == nil {
			again, err := codec.ParseOffsetID(id.String())
			must(t, err)
			equal(t, "id", again, id)
		}
		if h, err := codec.ParseRecallHandle(text); err == nil {
			again, err := codec.ParseRecallHandle(h.String())
			must(t, err)
			equal(t, "handle", again, h)
		}
		codec.SetOffsetIDHost([]byte(text), netip.AddrPort{})
	})
}
