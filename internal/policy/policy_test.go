package policy_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/policy"
)

const nowMs = 1_800_000_000_000

var (
	now     = time.UnixMilli(nowMs)
	exact   = policy.Policy{Mode: policy.ModeExact, MaxDelay: policy.DefaultMaxDelay}
	broker4 = compat.Settings{Version: 407, Levels: delay.DefaultLevels()}
	broker5 = compat.Settings{
		Version: 513, Levels: delay.DefaultLevels(), TimerLimit: 72 * time.Hour, Cluster: "c", Region: "r",
		TraceOn: true, Batches: true,
	}
)

// properties reads "a=1;b=2", in which AT stands for ONS's property.
func properties(s string) codec.Pairs {
	return codec.ParseProperties(
		strings.NewReplacer("=", "\x01", ";", "\x02", "AT", compat.PropertyStartDeliverTime).Replace(s))
}

func show(p codec.Pairs) string {
	return strings.TrimSuffix(strings.NewReplacer("\x01", "=", "\x02", ";", compat.PropertyStartDeliverTime,
		"AT").Replace(codec.FormatProperties(p)), ";")
}

func plan(p policy.Policy, send codec.Send, broker compat.Settings, down bool) (policy.Plan, error) {
	send.Topic = cmp.Or(send.Topic, "orders")
	ask, err := p.Read(&send, now)
	if err != nil || !ask.Matters(now) {
		return policy.Plan{}, err
	}
	return p.Plan(&send, ask, now, broker, down)
}

func describe(p policy.Plan, err error) string {
	if refusal, ok := errors.AsType[*policy.Refusal](err); ok {
		return fmt.Sprintf("refuse %d: %s", refusal.Code, refusal.Remark)
	}
	switch p.Action {
	case policy.Edit:
		return "edit " + show(p.Properties)
	case policy.Hold:
		return strings.TrimSpace(fmt.Sprintf("hold %d ms, level %d %s", p.Due-nowMs, p.Level, show(p.Properties)))
	}
	return "pass"
}

func TestReadingADelay(t *testing.T) {
	for in, want := range map[string]string{
		"TAGS=a":                         "pass",
		"AT=1800000007300;TAGS=a":        "hold 7300 ms, level 3 AT=1800000007300;TAGS=a",
		"AT=1800000000001":               "hold 1 ms, level 1 AT=1800000000001",
		"AT= +1800000005000\r\n":         "hold 5000 ms, level 2 AT=1800000005000",
		"AT=1834560000000":               "hold 34560000000 ms, level 18 AT=1834560000000",
		"AT=1800000000000":               "pass",
		"AT=1800000007":                  "pass",
		"AT=-5":                          "pass",
		"AT=":                            "pass",
		"AT= ;TAGS=a":                    "edit TAGS=a",
		"AT=1700000000000 ":              "edit AT=1700000000000",
		"DELAY=3":                        "hold 10000 ms, level 3",
		"DELAY=19":                       "hold 7200000 ms, level 18",
		"DELAY=99999999999999999999":     "hold 7200000 ms, level 18",
		"DELAY=0":                        "pass",
		"DELAY= 0":                       "edit DELAY=0",
		"DELAY=-1;TIMER_DELAY_MS=1500":   "hold 1500 ms, level 2",
		"TIMER_DELAY_SEC=90":             "hold 90000 ms, level 6",
		"TIMER_DELIVER_MS=1800000000500": "hold 500 ms, level 1",

		"DELAY=1;TIMER_DELAY_SEC=9;AT=1800000060000":          "hold 1000 ms, level 1 AT=1800000060000",
		"TIMER_DELAY_MS=5;TIMER_DELAY_SEC=9":                  "hold 9000 ms, level 3",
		"TIMER_DELIVER_MS=1800000060000;TIMER_DELAY_MS=5":     "hold 5 ms, level 1",
		"AT=1800000060000;TIMER_DELIVER_MS=1800000000005":     "hold 5 ms, level 1 AT=1800000060000",
		"TIMER_DELAY_SEC=0;AT=1800000060000":                  "pass",
		"DELAY=1;TIMER_OUT_MS=1;TMINUS_BORN=1;TIMER_NAME=own": "hold 1000 ms, level 1 TIMER_NAME=own",
		"DELAY=1;REAL_TOPIC=t;AT=1800000060000": "hold 60000 ms, level 5 " +
			"REAL_TOPIC=t;AT=1800000060000",
		"DELAY=1;REAL_TOPIC=t;AT=1700000000000": "hold 1000 ms, level 1 " +
			"REAL_TOPIC=t;AT=1700000000000",
		"TIMER_DELIVER_MS=1700000000000;TIMER_OUT_MS=1;AT=1800000060000": "hold 60000 ms, level 5 AT=1800000060000",
		"TIMER_DELAY_SEC=-9223372036854775807":                           "pass",
	} {
		if got := describe(plan(exact, codec.Send{Properties: properties(in)}, broker4, false)); got != want {
			t.Errorf("%q:\n got %s\nwant %s", in, got, want)
		}
	}
}

func batchOf(entries ...string) codec.Send {
	send := codec.Send{Batch: true}
	for _, e := range entries {
		send.Body = (&codec.BatchEntry{Properties: properties(e)}).Append(send.Body)
	}
	return send
}

func TestRefusals(t *testing.T) {
	single := func(s string) codec.Send { return codec.Send{Properties: properties(s)} }
	delayedBatch := batchOf("TAGS=a")
	delayedBatch.Properties = properties("TIMER_DELIVER_MS=1800000001000")
	for _, c := range []struct {
		send codec.Send
		want string
	}{
		{
			single("AT=Mon Mar 01 2027"),
			`__STARTDELIVERTIME="Mon Mar 01 2027" is not an integer; set it to a time in epoch milliseconds`,
		},
		{single("AT=1.8E12"), "not an integer"},
		{single("DELAY=1;AT=99999999999999999999x"), "not an integer"},
		{single("DELAY=5s"), `DELAY="5s" is not an integer; set it to a level from 1 up`},
		{single("AT=1834560000001"), "is 400d1s away, and the limit is 400d; send it later, or raise --max-delay"},
		{single("AT=1800000007300000"), "check that the value is in milliseconds"},
		{single("TIMER_DELAY_SEC=9223372036854776"), "centuries"},
		{single("TIMER_DELAY_SEC=18446744073709552"), "centuries"}, // times 1000, it wraps to 384 ms
		{single("TIMER_DELAY_MS=9223372036854775807"), "centuries"},
		{single("TMINUS_TIMER= ;DELAY=1"), "TMINUS_TIMER is empty"},
		{single("TMINUS_TIMER=" + strings.Repeat("名", 86)), "takes 258 bytes, and the limit is 255"},
		{single("TMINUS_TIMER=\xff"), "not UTF-8"},
		{single("TMINUS_CANCEL=true"), "names no timer"},
		{single("TMINUS_TIMER=a;TMINUS_CANCEL=yes"), `TMINUS_CANCEL="yes" is not true or false`},
		{batchOf("DELAY=1", "TMINUS_CANCEL=true"), "message 2 of the batch: TMINUS_CANCEL=true names no timer"},
		{batchOf(slices.Repeat([]string{"DELAY=1"}, 10_001)...), "more than 10000 delayed messages"},
		{batchOf("TAGS=a", "AT=soon"), "message 2 of the batch"},
		{delayedBatch, "is set on the batch itself"},
		{single("TIMER_DELAY_MS=9;TIMER_DEL_UNIQKEY=x"), "recall the message by its handle"},
	} {
		if got := describe(plan(exact, c.send, broker5, false)); !strings.HasPrefix(got, "refuse 13: ") ||
			!strings.Contains(got, c.want) {
			t.Errorf("got %s\nwant a refusal with %s", got, c.want)
		}
	}
	short := policy.Policy{Mode: policy.ModeExact, MaxDelay: time.Hour}
	if got := describe(plan(short, single("DELAY=18"), broker4, false)); !strings.Contains(got,
		"DELAY=18 is 2h away, and the limit is 1h") {
		t.Errorf("a level beyond the limit: %s", got)
	}
}

func TestWhatIsNeverHeld(t *testing.T) {
	for name, send := range map[string]codec.Send{
		"retry":               {Topic: "%RETRY%g", Properties: properties("DELAY=3;AT=soon")},
		"dead letter":         {Topic: "%DLQ%g", Properties: properties("AT=1800000060000")},
		"overdue transaction": {Properties: properties("TRAN_MSG=true;AT=1700000000000")},
		"overdue batch":       batchOf("AT=1700000000000", "DELAY=0"),
	} {
		if got := describe(plan(exact, send, broker4, false)); got != "pass" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestWhoHoldsInEachMode(t *testing.T) {
	short := broker4
	short.Levels = delay.Levels{2 * time.Second, 8 * time.Second}
	const level, timer = policy.ModeLevel, policy.ModeTimer
	for _, c := range []struct {
		mode     policy.Mode
		broker   compat.Settings
		in, want string
	}{
		{level, broker4, "AT=1800000007300", "edit AT=1800000007300;DELAY=3"},
		{level, broker4, "AT=1800000005000", "edit AT=1800000005000;DELAY=2"},
		{level, short, "AT=1800000007300", "edit AT=1800000007300;DELAY=2"},
		{level, short, "AT=1800000008001", "hold 8001 ms, level 1 AT=1800000008001"},
		{level, broker4, "TIMER_DELAY_SEC=6", "edit DELAY=3"},
		{level, broker4, "DELAY=3", "pass"},
		{level, broker4, "DELAY=4294967297", "edit DELAY=2147483647"},
		{level, broker5, "TIMER_DELAY_SEC=6", "pass"},
		{level, compat.Settings{}, "AT=1800000007300", "hold 7300 ms, level 1 AT=1800000007300"},
		{timer, broker5, "AT=1800000007300", "edit AT=1800000007300;TIMER_DELIVER_MS=1800000007300"},
		{timer, broker5, "TIMER_DELAY_MS=7300", "pass"},
		{timer, broker5, "TIMER_DELAY_MS=7300;TIMER_OUT_MS=1", "edit TIMER_DELIVER_MS=1800000007300"},
		{timer, broker5, "TIMER_DELAY_SEC=259201", "hold 259201000 ms, level 1"},
		{timer, broker4, "TIMER_DELAY_MS=7300", "hold 7300 ms, level 1"},
		{timer, broker4, "DELAY=3", "pass"},
		{level, broker4, "DELAY=1;REAL_TOPIC=t;AT=1800000060000", "edit REAL_TOPIC=t;AT=1800000060000;DELAY=5"},
		{
			timer, broker5, "DELAY=1;REAL_TOPIC=t;TIMER_DELIVER_MS=1800000060000",
			"edit REAL_TOPIC=t;TIMER_DELIVER_MS=1800000060000",
		},
	} {
		// The table of --levels names the lanes, and never says what a broker's level means.
		p := policy.Policy{Mode: c.mode, Levels: delay.Levels{time.Minute}, MaxDelay: policy.DefaultMaxDelay}
		if got := describe(plan(p, codec.Send{Properties: properties(c.in)}, c.broker, false)); got != c.want {
			t.Errorf("%s in %s mode:\n got %s\nwant %s", c.in, c.mode, got, c.want)
		}
	}
	p := policy.Policy{Mode: level, Levels: delay.Levels{time.Minute}, MaxDelay: policy.DefaultMaxDelay}
	if got := describe(plan(p, codec.Send{Properties: properties("DELAY=3")}, broker4,
		true)); got != "hold 10000 ms, level 3" {
		t.Errorf("with the broker down: %s", got)
	}
}

func TestALevelIsLeftOnlyToABrokerThatKeepsIt(t *testing.T) {
	const day = 24 * time.Hour
	short := compat.Settings{Levels: delay.Levels{time.Second, time.Minute}}
	updated := compat.Settings{Levels: delay.Levels{time.Second, day}, LevelsInDoubt: true}
	forgetful := compat.Settings{Levels: delay.Levels{time.Second, 5 * day}, Retention: 3 * day}
	longer := delay.Levels{time.Second, time.Minute, time.Hour}
	for _, c := range []struct {
		levels   delay.Levels
		broker   compat.Settings
		in, want string
	}{
		{nil, short, "DELAY=3", "pass"},
		{longer, short, "DELAY=2", "pass"},
		{longer, short, "DELAY=3", "hold 3600000 ms, level 3"},
		{longer, compat.Settings{}, "DELAY=3", "hold 3600000 ms, level 3"},
		{nil, compat.Settings{}, "DELAY=3", "hold 10000 ms, level 3"},
		{nil, updated, "DELAY=2", "hold 86400000 ms, level 2"},
		{nil, updated, "TIMER_DELAY_SEC=72000", "hold 72000000 ms, level 2"},
		{nil, forgetful, "DELAY=1", "pass"},
		{nil, forgetful, "DELAY=2", "hold 432000000 ms, level 2"},
		{nil, forgetful, "TIMER_DELAY_SEC=2", "hold 2000 ms, level 2"},
	} {
		for _, mode := range []policy.Mode{policy.ModeLevel, policy.ModeTimer} {
			p := policy.Policy{Mode: mode, Levels: c.levels, MaxDelay: policy.DefaultMaxDelay}
			if got := describe(plan(p, codec.Send{Properties: properties(c.in)}, c.broker, false)); got != c.want {
				t.Errorf("%s in %s mode, for %+v:\n got %s\nwant %s", c.in, mode, c.broker, got, c.want)
			}
		}
	}
}

func TestSuspiciousTimes(t *testing.T) {
	for in, want := range map[string]bool{
		"AT=1800000007": true, "AT=5000": true, "TIMER_DELIVER_MS=-1": true, "AT=0": false, "AT=1700000000000": false,
		"TIMER_DELAY_MS=5000": false,
	} {
		if ask, err := policy.ReadAsk(properties(in)); err != nil || ask.Suspicious() != want {
			t.Errorf("%s: suspicious %t, %v", in, ask.Suspicious(), err)
		}
	}
}

func TestAGlanceMissesNoDelay(t *testing.T) {
	frame := func(send codec.Send) codec.Frame { return send.Command().Encode() }
	escaped := frame(codec.Send{Properties: properties("xxxxxxELAY=1")})
	copy(escaped[strings.Index(string(escaped), "xxxxxx"):], `\u0044`)
	frames := []codec.Frame{escaped, frame(batchOf("TAGS=a", "AT=1"))}
	for _, name := range []string{"DELAY", "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS", "AT", "TRAN_MSG"} {
		frames = append(frames, frame(codec.Send{Properties: properties(name + "=1")}))
	}
	for _, f := range frames {
		if policy.IsPlain(f) {
			t.Errorf("%q passes for plain", f)
		}
	}
	body := []byte(`{"note":"\n","status":"DELIVERED"}`)
	if !policy.IsPlain(frame(codec.Send{Properties: properties("TAGS=a;KEYS=订单"), Body: body})) {
		t.Error("an ordinary send is not plain")
	}
}

// FuzzDelayArithmetic checks against integers that cannot overflow.
func FuzzDelayArithmetic(f *testing.F) {
	for _, seed := range []string{
		"5", " +1800000007300", "9223372036854775807", "9223372036854776", "-99999999999999999999", "34560000", "1_0",
		"0x10",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for name, unit := range map[string]struct{ scale, origin int64 }{
			compat.PropertyDelaySeconds: {1000, 0}, compat.PropertyDelayMillis: {1, 0},
			compat.PropertyDeliverAt: {1, nowMs}, compat.PropertyStartDeliverTime: {1, nowMs},
		} {
			got, err := plan(exact, codec.Send{Properties: codec.Pairs{{Name: name, Value: text}}}, broker4, false)
			wait, isInteger := new(big.Int).SetString(cmp.Or(strings.TrimSpace(text), "0"), 10)
			if isInteger {
				wait.Sub(wait.Mul(wait, big.NewInt(unit.scale)), big.NewInt(unit.origin))
			}
			var ok bool
			switch {
			case !isInteger || wait.Cmp(big.NewInt(exact.MaxDelay.Milliseconds())) > 0:
				ok = err != nil
			case wait.Sign() <= 0:
				ok = err == nil && got.Action != policy.Hold
			default:
				ok = err == nil && got.Action == policy.Hold && got.Due == nowMs+wait.Int64()
			}
			if !ok {
				t.Fatalf("%s=%q: %s", name, text, describe(got, err))
			}
		}
	})
}
