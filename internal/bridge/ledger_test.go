package bridge

import (
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// The sample is never edited: every release must read it.
func TestLedgerFormat1StaysReadable(t *testing.T) {
	l, err := loadLedger("testdata", "K3QZ7MVD2A")
	must(t, err)
	if _, ok := l.first[replacingPrint("CD")]; !ok || len(l.first) != 3 {
		t.Errorf("it has %x, want three with %x", l.first, replacingPrint("CD"))
	}
	q := Queue{Topic: orders, Broker: "broker-a", ID: 3}
	fired := &message{Record: codec.Record{BornTime: 5, ReconsumeTimes: 1, Flag: 2, Body: []byte("hi"),
		Properties: codec.ParseProperties(
			"UNIQ_KEY\x01u\x02KEYS\x01k\x02TAGS\x01t\x02DELAY\x013\x02REAL_TOPIC\x01orders")}}
	released := &message{Record: codec.Record{BornTime: 5, Properties: codec.Pairs{pair("TMINUS_ID", "AB")}}}
	if !l.covers(fired, q) || !l.covers(released, q) || l.first[brokerPrint(fired, q)] != 4096 {
		t.Errorf("it has %x, and lacks %x or %x", l.first, brokerPrint(fired, q), heldPrint(released, "AB"))
	}
	if fired.Properties.Set(codec.PropertyDelayLevel, "4"); l.covers(fired, q) {
		t.Error("it covers the same message at another level")
	}
	_, err = parseLedger([]byte("tminus taken over 2\n"))
	expectError(t, err, "newer tminus")
}

func TestABrokersStatusGivesItsClockAndItsTimersProgress(t *testing.T) {
	v, err := parseVitals([]byte(`{"table":{"bootTimestamp":"500","timerReadBehind":"2","timerOffsetBehind":"7",`+
		`"dispatchBehindBytes":"9","runtime":"[ 1,000 days, 1 hours, 1 minutes, 1 seconds ]"}}`), time.Time{})
	const clock = 500 + 24_001*hour + 61_000
	want := vitals{clock: clock, dispatching: true, hasWheel: true, firedUpTo: clock - 3000, unqueued: 7}
	if v != want {
		t.Errorf("got %+v, %v; want %+v", v, err, want)
	}
}

func FuzzParseLedger(f *testing.F) {
	f.Add([]byte(ledgerHeader + "0123456789abcdef01234567 cut"))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := parseLedger(data)
		if err == nil && (l.size > int64(len(data)) || int(l.size) < len(l.first)*takenSize) {
			t.Errorf("%d bytes are read as %+v", len(data), l)
		}
	})
}

func FuzzParseDelayOffsets(f *testing.F) {
	f.Add([]byte(`{"dataVersion":{"counter":1},"offsetTable":{1:20,"18":0` + "\n}}"))
	f.Fuzz(func(t *testing.T, body []byte) {
		offsets, _ := parseDelayOffsets(body)
		for level := range offsets {
			if level < 1 {
				t.Errorf("%q has level %d", body, level)
			}
		}
	})
}

func FuzzParseVitals(f *testing.F) {
	f.Add([]byte(`{"table":{"timerReadBehind":"-2","timerOffsetBehind":"-7","runtime":"[ 0 days"}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if v, err := parseVitals(body, time.Time{}); err == nil && v.unqueued < 0 {
			t.Errorf("%q is read as %+v", body, v)
		}
	})
}
