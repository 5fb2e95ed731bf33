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
	version := codec.Pair{Name: "version", Value: `{"counter":0,"stateVersion":0,"timestamp":1800000000000}`}
	return &codec.Command{Head: codec.Head{Version: 513}, Fields: codec.Pairs{version}, Body: []byte(text)}
}

const config5 = "messageDelayLevel=1s 1m\nmaxMessageSize=1024\nbrokerClusterName=c\ntraceOn=true\n" +
	"timerWheelEnable=true\ntimerMaxDelaySec=60\n"

func TestParseSettings(t *testing.T) {
	want := compat.Settings{
		Version: 513, Levels: delay.Levels{time.Second, time.Minute}, TimerLimit: time.Minute, MaxMessageSize: 1024,
		Cluster: "c", Region: "DefaultRegion", TraceOn: true, Batches: true,
	}
	if got := compat.ParseSettings(configReply(config5)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, line := range []string{
		"timerRocksDBEnable=true", "timerWheelEnable=false", "timerStopEnqueue=true", "timerMaxDelaySec=x",
	} {
		if got := compat.ParseSettings(configReply(config5 + line)); got.TimerLimit != 0 {
			t.Errorf("with %s the timer is trusted", line)
		}
	}
	for want, replies := range map[bool][]*codec.Command{
		true: {
			configReply("aclEnable=true"), configReply("authenticationEnabled=true"), codec.Head{}.Reply(16, ""),
			codec.Head{}.Reply(1, "org.apache.rocketmq.acl.common.AclException: No accessKey is configured"),
		},
		false: {
			configReply("aclEnable=false"), codec.Head{}.Reply(3, ""), codec.Head{}.Reply(1, "NullPointerException"),
		},
	} {
		for _, reply := range replies {
			if got := compat.ParseSettings(reply).ACL; got != want {
				t.Errorf("%+v: ACL is %t", reply, got)
			}
		}
	}
}

func TestUpdatedSettingsMayNotBeInForce(t *testing.T) {
	for _, version := range []string{`{"counter":1,"timestamp":1800000000000}`, `{}`, ``} {
		reply := configReply(config5)
		reply.Fields.Set("version", version)
		if got := compat.ParseSettings(reply); !got.LevelsInDoubt || got.TimerLimit != 0 || got.Levels == nil {
			t.Errorf("with version %q: %+v", version, got)
		}
	}
}

func TestASlaveDoesNotSpeakForItsMaster(t *testing.T) {
	got := compat.ParseSettings(configReply(config5 + "brokerRole=SLAVE"))
	if !got.LevelsInDoubt || got.TimerLimit != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestATimerIsTrustedOnlyWhileTheLogLasts(t *testing.T) {
	const timer = "timerWheelEnable=true\ntimerMaxDelaySec=259200\ntimerRollWindowSlot=172800\ntimerPrecisionMs=1000\n"
	for hours, want := range map[string]time.Duration{"24": 24 * time.Hour, "48": 72 * time.Hour} {
		if got := compat.ParseSettings(configReply(timer + "fileReservedTime=" + hours)).TimerLimit; got != want {
			t.Errorf("with a log of %s hours the limit is %s, want %s", hours, got, want)
		}
	}
}

func TestBatchesNeedKnownSettingsAndNoDLedger(t *testing.T) {
	for _, reply := range []*codec.Command{
		configReply(config5 + "enableDLegerCommitLog=true"), codec.Head{}.Reply(3, ""), codec.Head{}.Reply(16, ""),
	} {
		if compat.ParseSettings(reply).Batches {
			t.Errorf("%+v is trusted with batches", reply)
		}
	}
}

func FuzzParseSettings(f *testing.F) {
	f.Add(config5)
	f.Add(`{"counter":0}`)
	f.Fuzz(func(t *testing.T, text string) {
		reply := configReply("")
		reply.Fields.Set("version", text)
		compat.ParseSettings(reply)

		s := compat.ParseSettings(configReply(text))
		if s.TimerLimit < 0 || s.Retention < 0 || s.MaxMessageSize < 0 || s.Levels != nil && len(s.Levels) == 0 {
			t.Fatalf("%+v", s)
		}
	})
}
