package server_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/timers"
)

// another is a second tminus, with an upstream of its own.
func (f *fixture) another(broker string) *fixture {
	return newFixture(f.t, broker).start()
}

func (f *fixture) importLines(status int, query, lines string) string {
	f.t.Helper()
	done := api[adminapi.Imported](f, status, "POST /import?"+query, lines)
	return strings.TrimSpace(fmt.Sprintf("%d new, %d held, %d gone, line %d %s",
		done.Imported, done.Held, done.Gone, done.Line, done.Error))
}

var exportName = regexp.MustCompile(`"export":"\w+"`)

func TestAnExportComesBackWhole(t *testing.T) {
	from := start(t)
	from.park("parked")
	c := from.dialBroker()
	send := order("\x00\xff binary", "KEYS", "订单 <b>", "__SHARDINGKEY", "\x1b[2J", "UNIQ_KEY", "U-full", startAt,
		in(time.Hour))
	send.Flag, send.SysFlag, send.Queue, send.ReconsumeTimes, send.MaxReconsumeTimes = 7, codec.SysCompressed, 3, 2,
		new(int32(5))
	send.Properties.Set("TAGS", "\xb6\xa9\xb5\xa5") // GBK
	req := send.Command()
	req.Encoding = codec.Binary
	c.expect(codec.Success, req)
	c.holdOrder("moved", "moved", time.Minute)
	api[adminapi.Results](from, 200, "POST /messages/moved/reschedule", `{"delay":"2h"}`)
	lines := from.export()

	to := from.another("a")
	equal(t, "the import", to.importLines(200, "", lines), "3 new, 0 held, 0 gone, line 0")
	equal(t, "exported again", exportName.ReplaceAllString(to.export(), ""), exportName.ReplaceAllString(lines, ""))
	equal(t, "again", to.importLines(200, "", lines+lines), "0 new, 6 held, 0 gone, line 0")
	equal(t, "by key", to.listed("key=%3Cb%3E"), []string{"full"})

	for range 2 {
		from.advance(90 * time.Minute)
		to.advance(90 * time.Minute)
	}
	equal(t, "released from the first", len(from.broker.sends()), 2)
	for i, want := range from.broker.sends() {
		got := to.broker.sends()[i]
		for _, p := range want.Properties {
			if p.Name != "TMINUS_DUE" && p.Name != startAt { // the two test clocks differ
				equal(t, p.Name, got.Properties.Get(p.Name), p.Value)
			}
		}
		got.Properties, want.Properties = nil, nil
		equal(t, "the release", got, want)
	}
	equal(t, "after delivery and a restart", to.start().importLines(200, "", lines), "0 new, 1 held, 2 gone, line 0")
	equal(t, "released", len(to.broker.sends()), 2)
	equal(t, "when asked", to.importLines(200, "again=true", lines), "2 new, 1 held, 0 gone, line 0")
}

func TestImportOntoAnotherBroker(t *testing.T) {
	from := start(t)
	send := order("a", "UNIQ_KEY", "U-a", startAt, in(time.Hour))
	send.Queue = 3
	id := from.dialBroker().expect(codec.Success, send.Command()).Fields.Get("msgId")
	to := from.another("b")
	contains(t, to.importLines(400, "", from.export()), "line 1", `broker "a"`, "upstream has b", "--broker")
	contains(t, to.importLines(200, "broker=b&queues=2", from.export()), "1 new")
	contains(t, to.importLines(200, "broker=b&queues=2", from.export()), "1 held")
	equal(t, "by its old id", to.listed("key="+id), []string{"a"})
	to.advance(time.Hour)
	equal(t, "its id on release", to.broker.sends()[0].Properties.Get("TMINUS_ID"), id)
	equal(t, "its queue", to.broker.sends()[0].Queue, 1)
}

// unsure stores what it is given, and then fails as if the reply had been lost.
type unsure struct{ timers.Store }

func (s unsure) Write(ctx context.Context, w *timers.Write) (bool, error) {
	_, err := s.Store.Write(ctx, w)
	return false, cmp.Or(err, context.DeadlineExceeded)
}

func TestAnImportWhoseWriteWasInDoubtDoublesNothing(t *testing.T) {
	from := start(t)
	from.dialBroker().holdOrder("a", "", time.Hour)
	lines, to := from.export(), newFixture(t, "a")
	to.cfg.WrapTimers = func(s timers.Store) timers.Store { return unsure{s} }
	to.start()
	contains(t, to.importLines(503, "", lines), "0 new", "the store failed")
	to.cfg.WrapTimers = nil
	to.start().advance(time.Hour)
	contains(t, to.importLines(200, "", lines), "0 new, 0 held, 1 gone")
	equal(t, "delivered", to.broker.bodies(), []string{"a"})
}

func TestAnUnreadableMessageCostsAnExportNoOther(t *testing.T) {
	f, store := prepare(t), delay.Store(nil)
	f.cfg.WrapShard = func(s hold.Store) hold.Store { store = s; return s }
	f.start().dialBroker().holdOrder("a", "", 2*time.Hour)
	lane := delay.Lane{Broker: "a", Topic: "orders", Level: 1}
	must(t,
		store.Add(t.Context(),
			[]delay.Message{
				{
					Entry: delay.Entry{
						ID: delay.MakeID(1, lane), Lane: lane, Due: time.Now().Add(time.Hour).UnixMilli(),
					}, Payload: []byte{9},
				},
			}))
	lines, id := 0, api[adminapi.Page](f, 200, "GET /messages", "").Messages[0].ID
	err := f.client().Export(t.Context(), adminapi.Filter{}, func([]byte) error { lines++; return nil })
	contains(t, fmt.Sprint(lines, " ", err), "1 the export is incomplete", id, "newer tminus")
	api[adminapi.Results](f, 200, "POST /messages/"+id+"/cancel", "")
	equal(t, "lines without it", strings.Count(f.export(), "\n"), 1)
}

func TestImportNamesTheBadLine(t *testing.T) {
	f := start(t)
	f.dialBroker().holdOrder("a", "", time.Hour)
	good := f.export()
	with := func(field, value string) string {
		var entry map[string]json.RawMessage
		must(t, json.Unmarshal([]byte(good), &entry))
		if entry[field] = []byte(value); value == "" {
			delete(entry, field)
		}
		line, err := json.Marshal(entry)
		must(t, err)
		return string(line)
	}
	for bad, want := range map[string]string{
		good[:len(good)/2]:   "not whole JSON",
		`[1]`:                "no version",
		with("version", "3"): "newer tminus",
		with("version", ""):  "no version",
		with("queue", `"x"`): "queue cannot be a JSON string",
		with("queue", "-1"):  "queue is -1",
		strings.Replace(with("id", `"7F0000010000269440E6E9CB4AA03C06"`), `"queue":0`, `"queue":7`, 1): "--queues 4",
		with("timer", `" "`):                    "is empty",
		with("level", "0"):                      "level is 0",
		with("due", "1900000000"):               "add 000",
		with("due", ""):                         "due time",
		with("id", `"7F"`):                      "not the id of a held message",
		with("topic", `""`):                     "not a topic name",
		with("export", `"a}b"`):                 "keep both",
		with("body_base64", `"!"`):              "base64",
		with("body_base64", ""):                 "lacks body_base64",
		with("properties", `{"a":"\u0002"}`):    "separate properties",
		with("properties", `{"DELAY":"3"}`):     "delay it again",
		with("properties", `{"UNIQ_KEY":"no"}`): "another held message",
	} {
		contains(t, f.importLines(400, "", good+"\n"+bad+"\n"+good), "0 new, 1 held, 0 gone, line 3 ", want)
	}

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(good)
	must(t, err)
	for _, saved := range []string{
		"\uFEFF" + good, "\n\uFEFF" + good, strings.ReplaceAll(good, "\n", "\r\n\r\n"), strings.TrimSpace(good), wide,
	} {
		equal(t, "a file as it was saved", f.importLines(200, "", saved), "0 new, 1 held, 0 gone, line 0")
	}
}
