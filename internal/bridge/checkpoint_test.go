package bridge

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/wire"
)

// sample is never edited: every release must read it.
func sample(t testing.TB) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", "checkpoint-v1.json"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFormat1StaysReadable(t *testing.T) {
	dir := t.TempDir()
	must(t, store(dir, sample(t)))
	b, err := openStarted(Config{Dir: dir, OwnGroup: "g"})
	must(t, err)
	defer b.close()
	want := &checkpoint{
		Version: 1, ID: "K3QZ7MVD2A",
		From:   end{[]string{"192.0.2.1:9876", "192.0.2.2:9876"}, "MQ_INST_1_abc"},
		To:     end{NameServers: []string{"192.0.2.9:9876"}},
		Topics: []Rename{{"orders", "purchases"}}, Groups: []Rename{{billing, billing}},
		Sinks: []*sink{{Target: Queue{Topic: "purchases", Broker: "broker-n", ID: 1}, Start: 7, Ours: 57, Seen: 120,
			Lanes: []*lane{{
				Source: Queue{Topic: "MQ_INST_1_abc%orders", Broker: "broker-a", ID: 3}, Start: 100, Next: 210,
				Stored: 1_800_000_000_000,
				Marks:  marks{{100, 7}, {149, 56}, {209, 119}}, Opposite: []string{"B5XW4TNC6E"},
				Expired: loss{4, 150, 154},
				Refused: loss{1, 160, 161},
			}}}},
	}
	want.Sinks[0].Lanes[0].sink = want.Sinks[0]
	if !reflect.DeepEqual(b.state, want) {
		t.Errorf("read %+v", b.state)
	}

	// The copies that it refers to are stored too.
	copied := newMessage(codec.Record{
		BornTime:   1_799_999_999_000,
		Properties: codec.Pairs{pair("TMINUS_VIA", "K3QZ7MVD2A;d57bc5d9;0;209;3;broker-a")},
	}, "purchases")
	if s := b.state.Sinks[0]; s.laneOf(b.state.ID, &copied) != s.Lanes[0] || copied.via.offset != 209 {
		t.Errorf("a copy is not recognised: %+v", copied.via)
	}
}

func TestANewerOrDamagedCheckpointIsRefusedAndLeftAlone(t *testing.T) {
	for want, data := range map[string][]byte{
		"newer tminus, in format 2, and this one reads up to 1": []byte(`{"version":2,"sinks":"something else"}`),
		"is damaged: unexpected end":                            sample(t)[:200],
		"out of order": bytes.Replace(sample(t), []byte(`"next": 210`),
			[]byte(`"next": 150`), 1),
	} {
		cfg := DefaultConfig()
		cfg.Dir = t.TempDir()
		must(t, store(cfg.Dir, data))
		expectError(t, Run(t.Context(), cfg, RunOptions{}), want)
		if after, err := os.ReadFile(filepath.Join(cfg.Dir, checkpointFile)); err != nil || !bytes.Equal(after, data) {
			t.Errorf("the file is now %s, %v", after, err)
		}
	}
}

func TestMarksStayFewAndCloseToRecentOffsets(t *testing.T) {
	const step, count = 5_000, 200_000 // a billion messages
	var m marks
	for i := range int64(count) {
		m.add(mark{i * step, 2 * i * step})
	}
	last := m.last().Source
	if len(m) != maxMarks || m[0].Source != 0 || last != (count-1)*step || !m.ascend(last+1) {
		t.Fatalf("the marks are %v", m)
	}
	for lag := int64(step); lag < last; lag *= 3 {
		before, after := m.around(last - lag)
		if before.Source > last-lag || after.Source < last-lag || after.Source-before.Source > lag {
			t.Errorf("a lag of %d lies between %v and %v", lag, before, after)
		}
	}
}

func FuzzParseCheckpoint(f *testing.F) {
	f.Add(sample(f))
	f.Add(bytes.Replace(sample(f), []byte(`"lanes": [`), []byte(`"lanes": [null,`), 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseCheckpoint(data)
		if err != nil {
			return
		}
		for _, l := range c.lanes() {
			if len(l.Marks) > 0 {
				l.Marks.around(l.Marks.last().Source)
			}
		}
		again, err := json.Marshal(c)
		must(t, err)
		_, err = parseCheckpoint(again)
		must(t, err)
	})
}

func FuzzParseVia(f *testing.F) {
	f.Add("K3QZ7MVD2A,B5XW4TNC6E;1f;ffffffff;209;3;broker;a")
	f.Add(";0;0;-1;0;")
	f.Fuzz(func(t *testing.T, s string) {
		if v, ok := parseVia(s); ok {
			if again, ok := parseVia(v.String()); !ok || again != v || !isID(v.writer()) || v.offset < 0 ||
				v.queue < 0 {
				t.Errorf("%q is read as %+v, and then as %+v", s, v, again)
			}
		}
	})
}

func FuzzParseRename(f *testing.F) {
	for _, s := range []string{"orders", " a.b = c ", "=", "a=", "a=b=c", "%RETRY%g", "%DLQ%g=dead"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		r, err := ParseRename(s)
		if err == nil && (r.From == "" || isRetry(r.From) || r.To != "" && checkName("", r.To) != nil) {
			t.Errorf("%q is read as %+v", s, r)
		}
	})
}

func FuzzParsePage(f *testing.F) {
	f.Add((&codec.Record{QueueOffset: 6}).Append((&codec.Record{QueueOffset: 5}).Append(nil)), int64(5), "7")
	f.Add((&codec.Record{QueueOffset: 4}).Append(nil), int64(5), "7")
	f.Fuzz(func(t *testing.T, body []byte, offset int64, next string) {
		pulled, err := wire.ParsePulled(&codec.Command{
			Body: body, Fields: codec.Pairs{pair("nextBeginOffset", next), pair("maxOffset", "9")},
		})
		if err != nil {
			return
		}
		p, err := parsePage(pulled, orders, offset)
		for _, m := range p.messages {
			if err != nil || m.QueueOffset < offset || m.QueueOffset >= p.next {
				t.Fatalf("offset %d follows %d in a page up to %d: %v", m.QueueOffset, offset, p.next, err)
			}
			offset = m.QueueOffset + 1
		}
	})
}
