package onshttp

import (
	"slices"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/consume"
	"github.com/tminus-mq/tminus/internal/wire"
)

// pairs is given names and values in turn.
func pairs(texts ...string) (all codec.Pairs) {
	for pair := range slices.Chunk(texts, 2) {
		all = append(all, codec.Pair{Name: pair[0], Value: pair[1]})
	}
	return all
}

var goodProperties = map[string]codec.Pairs{
	"":                           nil,
	"a:1|b: 好 |":                 pairs("a", "1", "b", " 好 "),
	"KEYS:a:b|__SHARDINGKEY:k":   pairs("KEYS", "a:b", "__SHARDINGKEY", "k"),
	"__BORNHOST:10.0.0.1||a:1\n": pairs("a", "1\n"),
}

var badProperties = map[string]string{
	"KEYS:a|b": `"b" in Properties`, ":1": "not name:value", "UNIQ_KEY:1": "belongs to RocketMQ",
	"TRAN_MSG:true": "belongs to RocketMQ", "DELAY:3": "belongs to RocketMQ",
	"a:" + strings.Repeat("b", codec.MaxPropertiesSize): "move data into the body",
}

func TestPropertiesAreRead(t *testing.T) {
	for list, want := range goodProperties {
		if got, err := parseProperties(list); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q and %v, want %q", list, got, err, want)
		}
	}
	for list, want := range badProperties {
		if _, err := parseProperties(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want an error with %q", list, err, want)
		}
	}
}

func shown(properties codec.Pairs) string {
	return formatProperties(&consume.Message{Record: codec.Record{Properties: properties}}, false)
}

func TestConsumersSeeOnlyPropertiesThatTheyCanRead(t *testing.T) {
	for want, stored := range map[string]codec.Pairs{
		"KEYS:k|a:1|": pairs("UNIQ_KEY", "u", "KEYS", "k", "TAGS", "t", "a", "1", "REAL_TOPIC", "orders"),
		"b:2|":        pairs("url", "http://shop", "a", "1|__TransCheckT", "c|d", "1", "empty", "", "b", "2"),
		"":            pairs("__STARTDELIVERTIME", "soon"),

		"__STARTDELIVERTIME:17|": pairs("TIMER_DELIVER_MS", "17"),
		"__STARTDELIVERTIME:18|": pairs("__STARTDELIVERTIME", "18", "__TransCheckT", "10"),
		"TMINUS_DUE:19|":         pairs("TMINUS_DUE", "19", "__TransCheckT", "10"),
	} {
		if got := shown(stored); got != want {
			t.Errorf("%q: got %q, want %q", stored, got, want)
		}
	}
}

// FuzzProperties checks that a producer sets nothing of RocketMQ's, and that a consumer reads only what was set.
func FuzzProperties(f *testing.F) {
	for list := range goodProperties {
		f.Add(list)
	}
	f.Add("UNIQ_KEY:1| TAGS :2")
	f.Fuzz(func(t *testing.T, list string) {
		taken, _ := parseProperties(list)
		for _, p := range taken {
			if p.Name == "" || p.Name != codec.PropertyKeys && wire.IsSystemProperty(p.Name) {
				t.Fatalf("%q sets %q", list, p.Name)
			}
		}
		for item := range strings.SplitSeq(shown(taken), "|") {
			name, value, _ := strings.Cut(item, ":")
			if item == "" || name == compat.PropertyStartDeliverTime || name == wire.PropertyShardingKey {
				continue // the last two may come from other names
			}
			if strings.Contains(value, ":") || !slices.Contains(taken, codec.Pair{Name: name, Value: value}) {
				t.Fatalf("%q is shown with %q", list, item)
			}
		}
	})
}
