package compat_test

import (
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// Apache's proxy gives code 1 where a broker with ACL 2.0 gives 16.
func TestTheACLRefusalsOfApachesProxy(t *testing.T) {
	for remark, want := range map[string]bool{
		"username cannot be null.": true,
		"check signature failed.":  true,
		"User:shop is not found.":  true,
		"User:shop is disabled.":   true,
		"User:shop has no permission to access Topic:payroll from 127.0.0.1, no matched policies.": true,
		"request queueId[9] is illegal": false,
	} {
		if got := compat.IsACLRefusal(codec.Head{}.Reply(codec.SystemError, remark)); got != want {
			t.Errorf("%q is a refusal by ACL: %t", remark, got)
		}
	}
}
