package compat_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

var example = compat.Credentials{AccessKey: "exampleKey", Secret: compat.NewSecret("exampleSecret")}

func captured(t testing.TB, name string) *codec.Command {
	t.Helper()
	frame, err := os.ReadFile("../codec/testdata/frames/" + name + ".bin")
	if err != nil {
		t.Fatal(err)
	}
	c, err := codec.Decode(frame)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRealClientsSignaturesVerify(t *testing.T) {
	wrong := compat.Credentials{AccessKey: example.AccessKey, Secret: compat.NewSecret("another")}
	for _, name := range []string{
		"ons-1.8.0-timed-send", "ons-1.8.8.8-timed-send", "ali-ons-3.12.0-timed-send", "ons-1.8.0-heartbeat",
		"ons-1.8.0-route-request",
	} {
		req := captured(t, name)
		if !example.Verify(req) || wrong.Verify(req) || (compat.Credentials{}).Verify(req) {
			t.Errorf("%s: the right secret gives %t, and a wrong one %t", name, example.Verify(req), wrong.Verify(req))
		}
		if req.Body = append(req.Body, 'x'); example.Verify(req) {
			t.Errorf("%s verifies with another body", name)
		}
	}
}

// The signature is the one that rocketmq-client-go makes.
func TestSigning(t *testing.T) {
	req := codec.NewRequest(codec.SendMessageV2,
		properties("m=false;k=false;a=P;b=T;c=TBW102;d=4;e=9;e=0;f=0;g=1700000000000;h=0;j=0;Signature=old")...)
	req.Fields.Set("i", "DELAY\x013\x02")
	req.Body = []byte("hi")
	example.Sign(req)
	if got := req.Fields.Get(compat.FieldSignature); got != "FeJcam6mIkc2yy2fRMNlN3ZC8yQ=" {
		t.Fatalf("got %s", got)
	}
	for name, unsigned := range map[string]bool{"SecurityToken": true, "_UNIQUE_KEY_QUERY": true, "n": false} {
		added := *req
		added.Fields = append(codec.Pairs{{Name: name, Value: "x"}}, req.Fields...)
		if got := example.Verify(&added); got != unsigned {
			t.Errorf("with %s added after signing: %t", name, got)
		}
	}
}

func TestMendingKeepsTheSignature(t *testing.T) {
	for _, c := range []struct {
		code         codec.Code
		fields, want string
		broker       compat.Settings
	}{
		{codec.LitePullMessage, "topic=t", "true 11", compat.Settings{Version: 407}},
		{codec.LitePullMessage, "topic=t", "false 361", compat.Settings{Version: 513}},
		{codec.SendMessageBack, "group=g", "true 36", compat.Settings{Version: 513}},
		{codec.SendMessageBack, "group=g;originTopic=t", "false 36", compat.Settings{Version: 513}},
	} {
		req := codec.NewRequest(c.code, properties(c.fields)...)
		example.Sign(req)
		mended := compat.Mend(req, c.broker)
		got := fmt.Sprint(mended, req.Code)
		if got != c.want || !example.Verify(req) || !compat.MayNeedMending(codec.Head{Code: c.code}) {
			t.Errorf("%d with %s: %s, want %s", c.code, c.fields, got, c.want)
		}
	}
}

func TestASecretDoesNotPrint(t *testing.T) {
	encoded, err := json.Marshal(example)
	shown := fmt.Sprintf("%v %+v %#v %s", example, example, example, encoded)
	if err != nil || strings.Contains(shown, "exampleSecret") {
		t.Errorf("%s, %v", shown, err)
	}
}
