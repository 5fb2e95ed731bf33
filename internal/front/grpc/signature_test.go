package grpc

import (
	"strings"
	"testing"
)

func FuzzAuthorization(f *testing.F) {
	for credential, want := range map[string]string{
		"key": "key", "key/cn-hangzhou/ons": "key", "key//Rocketmq": "key", "a/b/region/service": "a/b", "": "",
	} {
		header := "MQv2-HMAC-SHA1 Credential=" + credential + ", SignedHeaders=x-mq-date-time, Signature=0aF1"
		if key, signature := parseAuthorization(header); key != want || signature != "0aF1" {
			f.Errorf("%s gives %q and %q", header, key, signature)
		}
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if key, signature := parseAuthorization(header); !strings.Contains(header, key) ||
			!strings.Contains(header, signature) {
			t.Fatalf("%q gives %q and %q", header, key, signature)
		}
	})
}
