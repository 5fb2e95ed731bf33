package adminapi_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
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
