package compat_test

import (
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

func TestClientVersion(t *testing.T) {
	ons := codec.Pairs{{Name: "OnsChannel", Value: "ALIYUN"}}
	for _, c := range []struct {
		language string
		ordinal  int32
		fields   codec.Pairs
		want     string
	}{
		{"JAVA", 253, nil, "RocketMQ 4.2.0"},
		{"JAVA", 407, nil, "RocketMQ 4.9.7"},
		{"JAVA", 513, nil, "RocketMQ 5.5.0"},
		{"JAVA", 282, ons, "ons-client 1.8.0"},
		{"JAVA", 283, ons, "protocol 283"},
		{"JAVA", 121, ons, "ali-ons"},
		{"GO", 317, nil, "rocketmq-client-go"},
		{"CPP", 63, nil, "protocol 63"},
	} {
		req := &codec.Command{Head: codec.Head{Version: c.ordinal}, Language: c.language, Fields: c.fields}
		if got := compat.ClientVersion(req); got != c.want {
			t.Errorf("%s %d is %q, want %q", c.language, c.ordinal, got, c.want)
		}
	}
}
