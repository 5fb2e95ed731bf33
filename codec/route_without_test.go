package codec_test

import (
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

var routesWithout = []struct{ body, want string }{
	{
		body: `{"brokerDatas":[{"brokerAddrs":{0:"a0",1:"a1"},"brokerName":"a","zoneName":"z"},` +
			` {"brokerAddrs":{0:"b0"},"brokerName":"b"}],"future":[1, 2],"orderTopicConf":"b:4;a:4",` +
			`"queueDatas":[{"brokerName":"b","perm":6},{"brokerName":"a","perm":6}],` +
			`"topicQueueMappingByBroker":{"a":{"currIdMap":{0:1}},"b":{}}}`,
		want: `{"brokerDatas":[{"brokerAddrs":{0:"a0"},"brokerName":"a","zoneName":"z"}],` +
			`"future":[1, 2],"orderTopicConf":"a:4","queueDatas":[{"brokerName":"a","perm":6}],` +
			`"topicQueueMappingByBroker":{"a":{"currIdMap":{0:1}}}}`,
	},
	{
		body: `{"brokerAddrTable":{"b":{"brokerAddrs":{"0":"b0"},"brokerName":"b"},` +
			`"a":{"brokerAddrs":{"0":"a0","1":"a1"},"brokerName":"a"}},` +
			`"clusterAddrTable":{"c":["a","b"]},"orderTopicConf":null}`,
		want: `{"brokerAddrTable":{"a":{"brokerAddrs":{"0":"a0"},"brokerName":"a"}},` +
			`"clusterAddrTable":{"c":["a"]},"orderTopicConf":null}`,
	},
}

func slavesAndB(broker string, id int64) bool { return broker == "b" || id != codec.MasterID }

func TestABrokerIsLeftOutOfEveryTable(t *testing.T) {
	for _, c := range routesWithout {
		route, err := codec.ParseRoute([]byte(c.body))
		if err != nil {
			t.Fatal(err)
		}
		route, err = route.Without(slavesAndB)
		if err != nil {
			t.Fatal(err)
		}
		got, err := route.Rewrite(route.QuotedIDs, func(string, int64) (string, error) { return "a0", nil })
		if err != nil || string(got) != c.want {
			t.Errorf("got  %s, %v\nwant %s", got, err, c.want)
		}
	}
}

func FuzzRouteWithout(f *testing.F) {
	for _, c := range routesWithout {
		f.Add([]byte(c.body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		route, err := codec.ParseRoute(body)
		if err != nil {
			return
		}
		route, err = route.Without(slavesAndB)
		if err != nil {
			t.Fatal(err)
		}
		for _, b := range route.Brokers {
			for id := range b.Addrs {
				if slavesAndB(b.Name, id) {
					t.Errorf("broker %q, id %d is still there", b.Name, id)
				}
			}
		}
	})
}
