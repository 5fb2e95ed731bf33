package client

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

func TestANameServerThatIsNotReadyIsPassedOver(t *testing.T) {
	call := func(_ context.Context, addr string, req *codec.Command) (*codec.Command, error) {
		if addr == "starting" {
			return req.Reply(codec.SystemError, "name server not ready"), nil
		}
		return req.Reply(codec.TopicNotExist, "no route"), nil
	}
	req := codec.NewRequest(codec.GetRoute)

	two := &NameServers{Addrs: []string{"starting", "ready"}, Call: call, Timeout: time.Second}
	reply, err := two.Ask(t.Context(), req)
	if err != nil || reply.Code != codec.TopicNotExist || two.Current() != "ready" {
		t.Errorf("got %+v, %v from %s; want the answer of the one that is ready", reply, err, two.Current())
	}

	one := &NameServers{Addrs: []string{"starting"}, Call: call, Timeout: time.Second}
	if _, err := one.Ask(t.Context(), req); !strings.Contains(fmt.Sprint(err), "name server not ready") {
		t.Errorf("got %v, want a failure that gives the reason", err)
	}
}
