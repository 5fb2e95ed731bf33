package compat_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

func configReply(text string) *codec.Command {
	return &codec.Command{Head: codec.Head{Version: 513}, Body: []byte(text)}
}

const config5 = "messageDelayLevel=1s 1m\nmaxMessageSize=1024\nbrokerClusterName=c\ntraceOn=true\ntimerWheelEnable=true\ntimerMaxDelaySec=60\n"

func TestParseSettings(t *testing.T) {
	want := compat.Settings{
		Version: 513, Levels: delay.Levels{time.Second, time.Minute}, TimerLimit: time.Minute, MaxMessageSize: 1024,
		Cluster: "c", Region: "DefaultRegion", TraceOn: true,
	}
	if got := compat.ParseSettings(configReply(config5)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, line := range []string{"timerRocksDBEnable=true", "timerWheelEnable=false", "timerStopEnqueue=true", "timerMaxDelaySec=x"} {
		if got := compat.ParseSettings(configReply(config5 + line)); got.TimerLimit != 0 {
			t.Errorf("with %s the timer is trusted", line)
		}
	}
	for want, replies := range map[bool][]*codec.Command{
		true: {
			configReply("aclEnable=true"), configReply("authenticationEnabled=true"), codec.Head{}.Reply(16, ""),
			codec.Head{}.Reply(1, "org.apache.rocketmq.acl.common.AclException: No accessKey is configured"),
		},
		false: {configReply("aclEnable=false"), codec.Head{}.Reply(3, ""), codec.Head{}.Reply(1, "NullPointerException")},
	} {
		for _, reply := range replies {
			if got := compat.ParseSettings(reply).ACL; got != want {
				t.Errorf("%+v: ACL is %t", reply, got)
			}
		}
	}
}

func FuzzParseSettings(f *testing.F) {
	f.Add(config5)
	f.Fuzz(func(t *testing.T, text string) {
		s := compat.ParseSettings(configReply(text))
		if s.TimerLimit < 0 || s.MaxMessageSize < 0 || s.Levels != nil && len(s.Levels) == 0 {
			t.Fatalf("%+v", s)
		}
	})
}
