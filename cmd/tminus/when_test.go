package main

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unicode"
)

func inBerlin(t testing.TB) time.Time {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	return time.Date(2027, 1, 1, 0, 0, 0, 0, berlin)
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	want := time.Date(2027, 3, 1, 11, 30, 0, 0, time.UTC)
	for _, text := range []string{
		"2027-03-01 12:30:00", " 2027-03-01  12:30 ", "2027/3/1 12:30:00.000", "2027-03-01T12:30:00", "1803900600000",
		"2027-03-01T11:30:00Z", "2027-03-01t11:30:00z", "2027-03-01T19:30:00+08:00", "2027-03-01 19:30:00 +0800",
		"2027-03-01 06:30-05",
		"2027-03-01 19:30:00+08:00", "2027-03-01T19:30:00.000+0800", "2027-03-01T19:30+08:00[Asia/Shanghai]",
	} {
		if got, err := parseWhen(text, inBerlin(t)); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}

func TestTimesThatGetAMessage(t *testing.T) {
	for text, want := range map[string]string{
		"2026-12-31 23:00:00":     "1h ago",
		"1803900600":              "add 000",
		"1803900600000000":        "13 digits",
		"01/03/2027 12:30":        "ambiguous",
		"2027-03-01":              "no time",
		"2027-03-28 02:30:00":     "the clocks skip it",
		"2027-10-31 02:30:00":     "write 2027-10-31T02:30:00+02:00 or 2027-10-31T02:30:00+01:00",
		"2027-02-30 12:00:00":     "not a time",
		"2027-03-01 12:30:00 CST": "not a time", // China's, or Chicago's
		"tomorrow":                "write it like",
	} {
		if _, err := parseWhen(text, inBerlin(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzWhen(f *testing.F) {
	f.Add("2027-10-31 02:30:00")
	f.Add("2027-03-01T19:30:00.5+08:00")
	now := inBerlin(f)
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := parseWhen(text, now); err == nil && !got.After(now) {
			t.Fatalf("%q was accepted as %s", text, got)
		}
		if shown := printable(text); strings.ContainsFunc(shown, unicode.IsControl) {
			t.Fatalf("%q would be printed with a control code", text)
		}
	})
}
