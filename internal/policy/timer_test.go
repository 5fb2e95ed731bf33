package policy_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/policy"
)

func TestNamesAndHalvesAreHeldInEveryMode(t *testing.T) {
	for in, want := range map[string]string{
		"TMINUS_TIMER=a;DELAY=3":                      "hold 10000 ms, level 3",
		"TMINUS_TIMER=a;TIMER_DELAY_MS=1500":          "hold 1500 ms, level 2",
		"TMINUS_TIMER=a":                              "hold 0 ms, level 1",
		"TMINUS_TIMER=a;TMINUS_CANCEL=false;DELAY=3":  "hold 10000 ms, level 3",
		"TMINUS_TIMER=a;TMINUS_CANCEL= TRUE ;DELAY=3": "hold 0 ms, level 1",
		"TRAN_MSG=true;DELAY=3":                       "hold 10000 ms, level 3",
		"TRAN_MSG=true":                               "pass",
		"TMINUS_WAS_TIMER=a":                          "pass",
		"TMINUS_CANCEL=false":                         "pass",
	} {
		for _, mode := range []policy.Mode{policy.ModeExact, policy.ModeLevel, policy.ModeTimer} {
			p := policy.Policy{Mode: mode, MaxDelay: policy.DefaultMaxDelay}
			if got := describe(plan(p, codec.Send{Properties: properties(in)}, broker5, false)); got != want {
				t.Errorf("%s in %s mode:\n got %s\nwant %s", in, mode, got, want)
			}
		}
	}
}

func TestANameMeansNothingOnRetryTopics(t *testing.T) {
	for _, topic := range []string{"%RETRY%shop", "%DLQ%shop"} {
		send := codec.Send{Topic: topic, Properties: properties("TMINUS_TIMER=a;TMINUS_CANCEL=true")}
		if got := describe(plan(exact, send, broker5, false)); got != "pass" {
			t.Errorf("%s: %s", topic, got)
		}
	}
}

func TestOnlyARetryIsATwin(t *testing.T) {
	twin := func(text, body string) int64 {
		send := codec.Send{Topic: "orders", Properties: properties(text), Body: []byte(body)}
		ask, err := exact.Read(&send, now)
		if err != nil {
			t.Fatal(err)
		}
		return policy.Twin(&send, ask)
	}
	const first = "TMINUS_TIMER=a;UNIQ_KEY=U;DELAY=3"
	if twin(first, "x") == 0 || twin(first, "x") != twin("TAGS=t;"+first, "x") {
		t.Error("a retry is not recognised")
	}
	for what, other := range map[string]int64{
		"body": twin(first, "y"), "delay": twin(first+"0", "x"), "cancel": twin(first+";TMINUS_CANCEL=true", "x"),
		"UNIQ_KEY": twin("TMINUS_TIMER=a;UNIQ_KEY=V;DELAY=3", "x"),
	} {
		if other == twin(first, "x") {
			t.Errorf("a send with another %s is taken for a retry", what)
		}
	}
	if twin("TMINUS_TIMER=a;DELAY=3", "x") != 0 || twin("UNIQ_KEY=U;DELAY=3", "x") != 0 {
		t.Error("a send without a name or a UNIQ_KEY can be taken for a retry")
	}
}

func FuzzNamesInABatch(f *testing.F) {
	f.Add(batchOf("TAGS=a", "TMINUS_TIMER= a ;DELAY=3", "TMINUS_TIMER=a;TMINUS_CANCEL=true").Body)
	f.Fuzz(func(t *testing.T, body []byte) {
		batch := codec.Send{Topic: "orders", Batch: true, Body: body}
		ask, err := exact.Read(&batch, now)
		if err != nil || len(ask.Parts) == 0 {
			return
		}
		sends, err := policy.Split(&batch)
		if err != nil || ask.Parts[len(ask.Parts)-1].Index >= len(sends) {
			t.Fatalf("%+v of %d messages: %v", ask.Parts, len(sends), err)
		}
		for _, part := range ask.Parts {
			name := part.Ask.Timer
			if len(name) > 255 || !utf8.ValidString(name) || name != strings.TrimSpace(name) ||
				part.Ask.Cancel && name == "" {
				t.Fatalf("accepted %+v", part.Ask)
			}
		}
	})
}
