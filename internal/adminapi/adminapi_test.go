package adminapi_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/internal/adminapi"
)

func TestAdminAddressesAsPeopleGiveThem(t *testing.T) {
	for text, want := range map[string]string{
		"localhost:9880": "http://localhost:9880", ":9880": "http://127.0.0.1:9880",
		"0.0.0.0:9880": "http://127.0.0.1:9880", "[::1]:1": "http://[::1]:1",
		"http://a:1/#/messages": "http://a:1", "https://ops.example/tminus/api/v1/": "https://ops.example/tminus",
		"9880": "", "localhost": "", "redis://a:1": "", "http://me:secret@a:1": "",
	} {
		if got, err := adminapi.ParseBase(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q is %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestAPasswordInAnAdminAddressIsNotQuoted(t *testing.T) {
	for _, text := range []string{"http://me:secret@a:1", "http://me:secret%@a:1", "me:secret#1@a:1"} {
		_, err := adminapi.ParseBase(text)
		if fmt.Sprint(err) != "the address has an account in it; give the token with --admin-token" {
			t.Errorf("%s: got error %v", text, err)
		}
	}
}

func TestAnEntryAsOtherToolsWriteIt(t *testing.T) {
	const start = `{"version":1,"export":"A","number":1,"due":1900000000000,"properties":{},"body_base64":"",`
	for rest, want := range map[string]string{
		`"queue":0}`:                       "<nil>",
		`"Queue":1,"queue":2}`:             "<nil>",
		`"body_base64":"eHh4\neA==\n"}`:    "<nil>",
		"\"remark\":\"\xff\"}":             "<nil>",
		`"born":"2027\/03\/01 12:30 UTC"}`: "<nil>",
		`"queue":1.5}`:                     "its queue cannot be a JSON number 1.5;",
		`"queue":99999999999}`:             "its queue cannot be a JSON number 99999999999;",
		`"properties":{"KEYS":7}}`:         "its properties.KEYS cannot be a JSON number;",
		`"born":"soon"}`:                   `its born has a bad value: "soon" is not a time`,
		`"queue":0} {}`:                    "is not whole JSON",
	} {
		if _, err := adminapi.ParseEntry([]byte(start + rest)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got error %v, want %s", rest, err, want)
		}
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(`{"version":1,"export":"A","number":1,"due":"2027-03-01T12:30:00.0001+08:00","born":-5,` +
		`"properties":{"a":"b"},"body_base64":"eA=="}`)
	f.Add(`{"version":1,"due":null}`)
	f.Fuzz(func(t *testing.T, line string) {
		e, err := adminapi.ParseEntry([]byte(line))
		if err != nil {
			return
		}
		written, _ := json.Marshal(e)
		if again, err := adminapi.ParseEntry(written); err != nil || !reflect.DeepEqual(again, e) {
			t.Errorf("%s was written as %s, which reads as %+v, %v", line, written, again, err)
		}
	})
}

// If each read made the scanner search the whole line again, this would take many minutes.
func TestALongLineIsReadInOnePass(t *testing.T) {
	long := strings.Repeat("x", 8<<20)
	lines := adminapi.Lines(&trickle{rest: long + "\nshort", size: 2})
	for _, want := range []string{long, "short"} {
		if !lines.Scan() || lines.Text() != want {
			t.Fatalf("got a line of %d bytes and error %v, want %d bytes", len(lines.Bytes()), lines.Err(), len(want))
		}
	}
}

// trickle gives a few bytes to each read.
type trickle struct {
	rest string
	size int
}

func (r *trickle) Read(p []byte) (int, error) {
	if r.rest == "" {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), r.size)], r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func FuzzLines(f *testing.F) {
	f.Add("one\r\n\ntwo\nthree", uint8(2))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		text = " " + text // so that it has no byte order mark
		got := adminapi.Lines(&trickle{rest: text, size: 1 + int(size)})
		for line := range strings.Lines(text) {
			want := strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
			if !got.Scan() || got.Text() != want {
				t.Fatalf("got %q and error %v, want %q", got.Text(), got.Err(), want)
			}
		}
		if got.Scan() {
			t.Errorf("got one more line, %q", got.Text())
		}
	})
}

func FuzzFilter(f *testing.F) {
	f.Add("topic=a&level=3&due_after=1900000000000&due_before=2031-01-01T00:00:00Z")
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		filter, err := adminapi.ParseFilter(values)
		again, againErr := adminapi.ParseFilter(filter.Values())
		if err == nil && (againErr != nil || again != filter) {
			t.Errorf("%+v came back as %+v, %v", filter, again, againErr)
		}
	})
}

func FuzzBase(f *testing.F) {
	f.Add("[::]:9880/x")
	f.Fuzz(func(t *testing.T, text string) {
		if base, err := adminapi.ParseBase(text); err == nil && base[:4] != "http" {
			t.Errorf("%q is %q", text, base)
		}
	})
}
