package upstream

import (
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

func TestBrokersBehindApachesProxyShareAnAddress(t *testing.T) {
	for proxy, want := range map[bool]string{true: "proxy:8080", false: ""} {
		c := &Cluster{known: knowledge{Proxy: proxy, Addrs: map[string]map[int64]string{}}}
		for _, name := range []string{"a", "b"} {
			c.moveBroker(name, codec.MasterID, "proxy:8080", []codec.Broker{{Name: name}})
		}
		if got := c.Addr("a", codec.MasterID); got != want {
			t.Errorf("with proxy %t, the first broker is at %q, want %q", proxy, got, want)
		}
	}
}

func FuzzLayout(f *testing.F) {
	f.Add(`{"queueDatas":[{"brokerName":"a","readQueueNums":4,"writeQueueNums":8}]}`, uint16(6))
	f.Add(`{"topicQueueMappingByBroker":{"a":{"epoch":1,"currIdMap":{0:0,"3":1}}}}`, uint16(2))
	f.Fuzz(func(t *testing.T, body string, id uint16) {
		parsed, err := codec.ParseRoute([]byte(body))
		if err != nil {
			return
		}
		route, err := newLayout(parsed)
		if err != nil {
			return
		}
		queue, ok := route.QueueFor("a", int32(id))
		q, _ := route.QueuesOn("a")
		if ok && (route.IsStatic() && route.Home(queue) != "a" || !route.IsStatic() && queue >= q.Read) {
			t.Fatalf("queue %d maps to %d, which nobody reads on that broker", id, queue)
		}
	})
}
