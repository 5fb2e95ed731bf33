package adminapi_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/internal/adminapi"
)

func TestTimesAsProgramsPrintThem(t *testing.T) {
	const want adminapi.Time = 1803875400000
	for text, printer := range map[string]string{
		"2027-03-01 12:30:00+08:00":              "Python's str",
		"2027-03-01 12:29:59.999001+08:00":       "Python's str, rounded up",
		"2027-03-01 12:30:00 +0800":              "strftime with %z",
		"2027-03-01 04:30:00 UTC":                "strftime with %Z",
		"2027-03-01T12:30:00.000+0800":           "Java's SimpleDateFormat",
		"2027-03-01T12:30+08:00":                 "Java's OffsetDateTime",
		"2027-03-01T12:30+08:00[Asia/Shanghai]":  "Java's ZonedDateTime",
		"2027-03-01T04:30Z[UTC]":                 "Java's ZonedDateTime",
		"2027-03-01 12:30:00 +0800 CST m=+0.001": "Go, from time.Now",
		"2027-03-01 12:30:00 +0800 CST":          "Go",
		"2027-03-01 04:30:00 +0000 UTC":          "Go",
		"2027-02-28 23:30:00-05":                 "PostgreSQL",
	} {
		var got adminapi.Time
		if err := json.Unmarshal([]byte(strconv.Quote(text)), &got); err != nil || got != want {
			t.Errorf("%q, from %s, is %s, %v", text, printer, got, err)
		}
	}
}

func TestATimeNeedsAnOffset(t *testing.T) {
	for _, text := range []string{
		"2027-03-01 12:30:00", "2027-03-01T12:30", "2027-03-01 12:30:00 CST", "2027-03-01T12:30[Asia/Shanghai]",
		"2027-03-01T12:30:00 08:00", "2027-03-01",
	} {
		if got, err := adminapi.ParseTime(text); err == nil || !strings.Contains(err.Error(), "UTC offset") {
			t.Errorf("%q is %s, %v", text, got, err)
		}
	}
}

func FuzzTime(f *testing.F) {
	f.Add("2027-03-01T12:30+08:00[Asia/Shanghai]")
	f.Add("2027/3/1 4:30:00,5 utc")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := adminapi.ParseTime(text)
		if err != nil {
			return
		}
		if again, err := adminapi.ParseTime(got.String()); err != nil || again != got {
			t.Errorf("%q is %s, which reads as %s, %v", text, got, again, err)
		}
	})
}
