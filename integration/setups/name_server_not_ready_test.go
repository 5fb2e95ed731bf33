//go:build integration

package setups_test

import (
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/client"
)

func TestANameServerThatIsNotReady(t *testing.T) {
	cluster := rig.NewCluster(t, rig.V550, 2)
	starting := cluster.NameServers[0]
	starting.HoldBack(t)
	cluster.Start(t)
	lookUp := func() *codec.Command { return codec.NewRequest(codec.GetRoute, rig.Pair("topic", "orders")) }

	if reply := rig.Dial(t, starting.Addr).Call(t, lookUp()); !strings.Contains(reply.Remark, "not ready") {
		t.Fatalf("the first name server answers %d: %s", reply.Code, reply.Remark)
	}
	rig.Dial(t, cluster.NameServers[1].Addr).Call(t, lookUp()) // its first answer is slow

	if reply := rig.Dial(t, string(cluster.Proxy(t).Endpoint)).Call(t, lookUp()); reply.Code != codec.TopicNotExist {
		t.Errorf("through tminus: %d (%s), want the second name server's answer", reply.Code, reply.Remark)
	}
	direct := client.New(client.Endpoint{NameServers: strings.Split(string(cluster.Endpoint()), ";")}, client.Options{})
	defer direct.Close()
	if reply, err := direct.Ask(t.Context(), lookUp()); err != nil || reply.Code != codec.TopicNotExist {
		t.Errorf("a command's client: %+v, %v; want the second name server's answer", reply, err)
	}
}
