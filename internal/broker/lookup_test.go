package broker

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

func queryRequest(topic, key string, fields ...string) *codec.Command {
	return req(codec.QueryMessage, append([]string{
		"topic", topic, "key", key, "maxNum", "32", "beginTimestamp", "0", "endTimestamp", fmt.Sprint(math.MaxInt64),
	}, fields...)...)
}

func TestLookUpByKey(t *testing.T) {
	f := newFixture(t)
	f.send("other", "elsewhere", "KEYS", "k")
	for i := range 3 {
		f.send("orders", fmt.Sprint(i), "KEYS", fmt.Sprint(" k  own-", i), "UNIQ_KEY", fmt.Sprint("u", i))
		f.wall.skip(time.Second)
	}
	for want, query := range map[string]*codec.Command{
		"[0 1 2]": queryRequest("orders", "k"),
		"[1 2]":   queryRequest("orders", "k", "maxNum", "2"),
		"[1]":     queryRequest("orders", "k", "beginTimestamp", at(1000), "endTimestamp", at(1999)),
		"[2]":     queryRequest("orders", "own-2"),
		"[0]":     queryRequest("orders", "u0", "_UNIQUE_KEY_QUERY", "true"),
	} {
		same(t, "found", fmt.Sprint(bodies(f.records(f.ok(query)))), want)
	}
	f.want(queryRequest("orders", "own"), codec.QueryNotFound, "")
	f.want(queryRequest("missing", "k"), codec.QueryNotFound, "")
}
