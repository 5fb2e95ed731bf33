package redisstore

import (
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]URL{
		"redis://cache":                  {addrs: []string{"cache:6379"}},
		"REDIS://:p@ss@[::1]:7000/2":     {addrs: []string{"[::1]:7000"}, password: "p@ss", database: 2},
		"redis://me:a%2Fb+c:d@[::1]/":    {addrs: []string{"[::1]:6379"}, user: "me", password: "a/b+c:d"},
		"rediss+cluster://a,b:7001/0":    {topology: cluster, tls: true, addrs: []string{"a:6379", "b:7001"}},
		"rediss://a?ca=/x&server_name=n": {tls: true, addrs: []string{"a:6379"}, ca: "/x", serverName: "n"},
		"redis+sentinel://:p@a,b:1/main/4?sentinel_password=s%40": {
			topology: sentinel, addrs: []string{"a:26379", "b:1"}, master: "main", database: 4, password: "p",
			sentinelPassword: "s@",
		},
	} {
		if got, err := ParseURL(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func TestABadURLIsExplainedAndNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"secret:6379":                        "must start with redis://",
		"redisx://:secret@a":                 "must start with redis://",
		"redis://secret@a":                   ":PASSWORD@",
		"redis://:secret/x@a":                "%2F",
		"redis://:secret%@a":                 "%25",
		"redis://:secret":                    "address 1",
		"redis+cluster://:secret@a,b:0":      "address 2",
		"redis://:secret@a,b":                "redis+cluster://",
		"redis://a/secret":                   "number of a database",
		"redis+cluster://:secret@a/1":        "only database 0",
		"redis+sentinel://:secret@a":         "master",
		"redis://a?password=secret":          "option 1",
		"rediss://a?ca=secret&ca=secret":     "option 2",
		"redis://:secret@a?ca=x":             "rediss",
		"rediss://:secret@a?cert=x":          "both or neither",
		"redis://a?sentinel_password=secret": "redis+sentinel://",
	} {
		_, err := ParseURL(text)
		if !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%s: got error %v, want one with %q", text, err, want)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	f.Add("redis+sentinel://", "p@ss/word", "a:1,[::1]/main/3?sentinel_user=u")
	f.Add("rediss://", "", "a/0?ca=x")
	f.Fuzz(func(t *testing.T, scheme, password, rest string) {
		if u, err := ParseURL(scheme + password + rest); err == nil {
			if again, err := ParseURL(u.String()); err != nil || again.String() != u.String() {
				t.Fatalf("%s came back as %s, %v", u, again, err)
			}
		}
		// Whatever a password holds, it changes nothing that is shown.
		show := func(password string) string {
			u, err := ParseURL("redis+sentinel://:" + url.PathEscape(password) + "@" + rest)
			return fmt.Sprintf("%v %+v %#v %v", u, u, u, err)
		}
		if got, want := show(password), show("x"); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
