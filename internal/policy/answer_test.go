package policy_test

import (
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/policy"
)

func TestWhatAnErrorAnswerMeans(t *testing.T) {
	for _, c := range []struct {
		code           codec.Code
		remark         string
		outage, stored bool
	}{
		{1, "in-sync replicas not enough", true, true},
		{1, "[PC_SYNCHRONIZED]broker busy, start flow control for a while", true, true},
		{1, "UNKNOWN_ERROR", true, true},
		{1, "create mapped file failed, server is busy or broken.", true, false},
		{1, "broker unable to service, until 2030-01-01 00:00:00,000", true, false},
		{1, "name server not ready", true, false},
		{2, "[REJECTREQUEST]system busy, start flow control for a while", true, false},
		{2, "[TIMEOUT_CLEAN_QUEUE]broker busy, start flow control for a while", true, false},
		{14, "service not available now. It may be caused by one of the following reasons", true, false},
		{14, "the connection to the broker was lost", true, true},
		{16, "the broker[10.0.0.1] sending message is forbidden", true, false},
		{1500, "please go away", true, false},

		{1, "connect to 10.0.0.1:10911 failed", true, false},
		{1, "send request to <10.0.0.1:10911> failed", true, true},
		{1, "wait response on the channel <10.0.0.1:10911> timeout, 3000(ms)", true, true},
		{1, "", true, true},

		{1, "java.lang.ArrayIndexOutOfBoundsException: 4", false, true},
		{1, "org.apache.rocketmq.acl.common.AclException: No acl config for UNKNOWN_ERROR", false, false},
		{1, "request queueId[6] is illegal, TopicConfig [topicName=UNKNOWN_ERROR, readQueueNums=4]", false, false},
		{13, "Required message key is missing", false, false},
		{16, "Sending message to topic[x] is forbidden.", false, false},
		{17, "topic[x] not exist, apply first please!", false, false},
	} {
		reply := codec.Head{}.Reply(c.code, c.remark)
		if got := compat.IsBusy(reply); got != c.outage {
			t.Errorf("%d %q: an outage: %t", c.code, c.remark, got)
		}
		if got := policy.MayHaveStored(reply); got != c.stored {
			t.Errorf("%d %q: may be stored: %t", c.code, c.remark, got)
		}
		if c.outage && compat.IsACLRefusal(reply) {
			t.Errorf("%d %q is taken for a refusal of the account", c.code, c.remark)
		}
	}
}
