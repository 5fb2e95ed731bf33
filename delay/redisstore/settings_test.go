package redisstore

import (
	"fmt"
	"strings"
	"testing"
)

// The integration suite has the settings that a real server can be given.
func TestServersThatAreNotFit(t *testing.T) {
	for want, s := range map[string]settings{
		"needs 7.0":         {version: "6.2.14"},
		"redis+sentinel://": {version: "7.0.15", mode: "sentinel"},
		"allkeys-lfu":       {version: "10.0.0", policy: "allkeys-lfu"},
	} {
		if _, err := s.judge(standalone, false); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v: got error %v, want one with %q", s, err, want)
		}
	}
	if warning, err := (settings{}).judge(cluster, false); err != nil || !strings.Contains(warning, "hides") {
		t.Errorf("a server that tells nothing: got %q, %v", warning, err)
	}
}
