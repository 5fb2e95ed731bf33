package policy_test

import (
	"slices"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/policy"
)

// restoreThrough holds and releases a send, lets the broker add properties, and returns what a consumer gets.
func restoreThrough(t *testing.T, sent, topic, added string) codec.Pairs {
	t.Helper()
	send := codec.Send{Topic: "orders", Properties: properties(sent)}
	ask, _ := exact.Read(&send, now)
	held, err := exact.Plan(&send, ask, now, broker5, false)
	if err != nil || held.Action != policy.Hold {
		t.Fatalf("%s: %s", sent, describe(held, err))
	}
	send.Properties = policy.HeldProperties(held, ask)
	policy.MarkReleased(&send, "ID", held.Level, held.Due)
	if again, _ := policy.ReadAsk(send.Properties); again.Property != "" && again.Property != "__STARTDELIVERTIME" {
		t.Errorf("%s: the broker would delay the release, by %s", sent, again)
	}

	stored := codec.Record{Topic: topic, Properties: slices.Concat(properties(added), send.Properties)}
	raw, _, _ := codec.NextRecord(stored.Append(nil))
	policy.Restore(&raw)
	got, err := codec.ParseRecords(raw.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	return got[0].Properties
}

func TestAConsumerSeesTheDelayThatWasAskedFor(t *testing.T) {
	for _, c := range []struct{ sent, topic, added, want string }{
		{"DELAY=1", "orders", "", "DELAY=1"},
		{"DELAY=99;TIMER_DELAY_SEC=5", "orders", "", "DELAY=18"},
		{"DELAY=2;TMINUS_DELAY=1;TMINUS_TIMER_OUT_MS=1", "orders", "", "DELAY=2"},
		{"TIMER_DELAY_SEC=5", "orders", "", "TIMER_DELAY_SEC=+5;TIMER_OUT_MS=1800000005000"},
		{"TIMER_DELAY_MS=5", "orders", "", "TIMER_DELAY_MS=+5;TIMER_OUT_MS=1800000000005"},
		{"TIMER_DELIVER_MS=1800000000005", "orders", "", "TIMER_DELIVER_MS=1800000000005;TIMER_OUT_MS=1800000000005"},
		{"AT=1800000000005", "orders", "", "AT=1800000000005"},

		{"DELAY=1", "orders", "DELAY=0", "DELAY=1"},
		{"DELAY=1", "%RETRY%g", "DELAY=3", "DELAY=3"},
		{"DELAY=1", "%DLQ%g", "DELAY=0", "DELAY=0"},
		{"TIMER_DELAY_SEC=5", "%RETRY%g", "DELAY=3", "DELAY=3"},
	} {
		got := restoreThrough(t, c.sent, c.topic, c.added)
		got.Delete("REAL_TOPIC", "REAL_QID", "UNIQ_KEY", "TMINUS_ID", "TMINUS_LEVEL", "TMINUS_DUE")
		if show(got) != c.want {
			t.Errorf("%s, stored in %s with %q: got %s, want %s", c.sent, c.topic, c.added, show(got), c.want)
		}
	}
}

func TestAConsumedMessageThatIsSentAgain(t *testing.T) {
	for _, c := range []struct{ sent, set, want string }{
		{"DELAY=1", "", "DELAY=1"},
		{"TIMER_DELAY_SEC=5", "", ""},
		{"TIMER_DELAY_SEC=5", "TIMER_DELAY_SEC=5", "TIMER_DELAY_SEC=5"},
		{"TIMER_DELAY_SEC=5", "TIMER_DELAY_MS=7", "TIMER_DELAY_MS=7"},
		{"TIMER_DELAY_MS=5", "AT=1800000060000", "__STARTDELIVERTIME=1800000060000"},
	} {
		send := codec.Send{Topic: "orders", Properties: restoreThrough(t, c.sent, "orders", "")}
		for _, p := range properties(c.set) {
			send.Properties.Set(p.Name, p.Value)
		}
		ask, err := exact.Read(&send, now)
		got := ""
		if ask.Matters(now) {
			got = ask.String()
		}
		if err != nil || got != c.want {
			t.Errorf("%s, sent again with %q, asks for %q, %v; want %q", c.sent, c.set, got, err, c.want)
		}
	}
}

func TestARescheduleMovesTheKeptTime(t *testing.T) {
	p := properties("TMINUS_TIMER_DELIVER_MS=9")
	policy.MarkRescheduled(&p, 5)
	if got, want := show(p), "AT=5;TMINUS_TIMER_DELIVER_MS=5"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRestoringAPlainRecordAllocatesNothing(t *testing.T) {
	stored := (&codec.Record{Topic: "orders", Properties: properties("TAGS=a;DELAY=3")}).Append(nil)
	allocations := testing.AllocsPerRun(10, func() {
		raw, _, _ := codec.NextRecord(stored)
		policy.Restore(&raw)
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestKeysAreSplitAtSpacesOnly(t *testing.T) {
	got := policy.Keys(properties("KEYS=a  b\tc\u3000d ;UNIQ_KEY=u"))
	if want := []string{"a", "b\tc\u3000d", "u"}; !slices.Equal(got, want) {
		t.Errorf("keys are %q, want %q", got, want)
	}
}
