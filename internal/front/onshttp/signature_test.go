package onshttp

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The PHP and Node SDKs made these requests, with the secret "sk".
func TestSignaturesAreThoseOfTheSDKs(t *testing.T) {
	for _, c := range []struct{ method, target, date, contentType, digest, want string }{
		{
			http.MethodGet, "/topics/php/messages?numOfMessages=3&consumer=G&ns=NS&waitseconds=1&tag=TagA%7C%7CTagB",
			"Tue, 29 Dec 2026 03:43:52 GMT", "text/xml", "", "lowf22IdQHOKkDCq2+YG6D5GF+s=",
		},
		{
			http.MethodPost, "/topics/js/messages?ns=NS", "Tue, 29 Dec 2026 03:43:51 GMT", "text/xml;charset=utf-8",
			"ZDRlM2FiZjQxZDk4MmNkZDMyODljYjE3ZWQ0YzY2YTM=", "sPwkYGxUL5rG3nNXg3YP1YxRukk=",
		},
	} {
		r := httptest.NewRequestWithContext(t.Context(), c.method, c.target, nil)
		r.Header.Set("Date", c.date)
		r.Header.Set("Content-Type", c.contentType)
		r.Header.Set("X-Mq-Version", "2015-06-06")
		r.Header.Set("Security-Token", "is not signed")
		if c.digest != "" {
			r.Header.Set("Content-MD5", c.digest)
		}
		if got := sign(r, "sk"); got != c.want {
			t.Errorf("%s %s: got %s, want %s", c.method, c.target, got, c.want)
		}
		r.Header.Set("X-Mq-Other", "is signed")
		if sign(r, "sk") == c.want {
			t.Errorf("%s %s: a second x-mq- header changes nothing", c.method, c.target)
		}
	}
}

func TestDigestsComeInTwoForms(t *testing.T) {
	sum, other := md5.Sum([]byte("body")), md5.Sum([]byte("other"))
	encode := base64.StdEncoding.EncodeToString
	for header, good := range map[string]bool{
		"": true, encode(sum[:]): true, encode(fmt.Appendf(nil, "%x", sum)): true,
		encode(other[:]): false, encode(fmt.Appendf(nil, "%x", other)): false, "?": false,
	} {
		if err := checkDigest(header, sum[:]); (err == nil) != good {
			t.Errorf("%q: got %v", header, err)
		}
	}
}

var authorizations = map[string][2]string{
	"MQ shop:c2ln": {"shop", "c2ln"}, "MQ a:b:c2ln": {"a:b", "c2ln"}, "MQ shop:": {"shop", ""},
	"MQ shop": {}, "Basic a:b": {}, "": {},
}

func TestAuthorizationIsRead(t *testing.T) {
	for header, want := range authorizations {
		if key, signature := parseAuthorization(header); [2]string{key, signature} != want {
			t.Errorf("%q: got %q and %q, want %q", header, key, signature, want)
		}
	}
}

func FuzzAuthorization(f *testing.F) {
	for header := range authorizations {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		key, signature := parseAuthorization(header)
		if key+signature != "" && header != "MQ "+key+":"+signature || strings.Contains(signature, ":") {
			t.Fatalf("%q gave %q and %q", header, key, signature)
		}
	})
}
