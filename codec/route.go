package codec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// MasterID is the broker id that takes sends. The others are slaves.
const MasterID = 0

// Bits of [Queues.Perm].
const (
	PermWrite = 2
	PermRead  = 4
)

// Broker is a master and its slaves.
type Broker struct {
	Name    string
	Cluster string
	Addrs   map[int64]string // host:port by broker id
}

// Queues is a topic's share on one broker.
type Queues struct {
	Broker string `json:"brokerName"`
	Perm   int32  `json:"perm"`
	Read   int32  `json:"readQueueNums"`
	Write  int32  `json:"writeQueueNums"`
}

// Route is the body of a name server's reply about a topic (105), or about the
// whole cluster (106), which has no Queues.
type Route struct {
	Brokers []Broker
	Queues  []Queues
	// QuotedIDs makes broker ids standard JSON keys. Name servers write them bare
	// unless the client is recent or asks; see [WantsQuotedIDs].
	QuotedIDs bool

	body  []byte  // what it was parsed from
	edits []patch // the places in body that hold addresses, in order
}

// patch is a Broker's address map, or the table of filter servers if broker < 0.
type patch struct {
	at     span
	broker int
}

// WantsQuotedIDs reports whether a recent name server would answer this route
// request in standard JSON.
func WantsQuotedIDs(req *Command) bool {
	const version494 = 401
	return req.Version >= version494 || req.Fields.Get("acceptStandardJsonOnly") == "true"
}

// ParseRoute reads a route or cluster body. The result keeps body.
func ParseRoute(body []byte) (*Route, error) {
	r := &Route{body: body}
	s := &scanner{b: body}
	var queues span
	s.object(func(key span) {
		switch string(s.text(key)) {
		case "brokerDatas":
			s.array(func() { r.scanBroker(s) })
		case "brokerAddrTable":
			s.object(func(span) { r.scanBroker(s) })
		case "queueDatas":
			queues = s.value()
		case "filterServerTable":
			s.peek()
			start := s.pos
			s.value()
			r.edits = append(r.edits, patch{span{start: start, end: s.pos}, -1})
		default:
			s.value()
		}
	})
	if err := s.finish(); err != nil {
		return nil, fmt.Errorf("route: %w", err)
	}
	if queues.end > 0 {
		if err := json.Unmarshal(queues.in(body), &r.Queues); err != nil {
			return nil, fmt.Errorf("%w route: queueDatas: %w", ErrMalformed, err)
		}
	}
	return r, nil
}

func (r *Route) scanBroker(s *scanner) {
	b := Broker{Addrs: map[int64]string{}}
	s.object(func(key span) {
		switch string(s.text(key)) {
		case "brokerName":
			b.Name = string(s.text(s.value()))
		case "cluster":
			b.Cluster = string(s.text(s.value()))
		case "brokerAddrs":
			s.peek()
			start := s.pos
			s.object(func(key span) {
				id, err := strconv.ParseInt(string(s.text(key)), 10, 64)
				if err != nil {
					s.fail("a broker id")
				}
				b.Addrs[id] = string(s.text(s.value()))
				r.QuotedIDs = key.quoted
			})
			r.edits = append(r.edits, patch{span{start: start, end: s.pos}, len(r.Brokers)})
		default:
			s.value()
		}
	})
	r.Brokers = append(r.Brokers, b)
}

// Rewrite returns the body that r was parsed from, with each broker's address
// replaced by what addr gives, and without filter servers, whose addresses
// clients would dial. Every other byte stays, known to this package or not.
func (r *Route) Rewrite(quotedIDs bool, addr func(broker string, id int64) (string, error)) ([]byte, error) {
	var out []byte
	done := 0
	for _, e := range r.edits {
		addrs := map[int64]string{}
		if e.broker >= 0 {
			b := r.Brokers[e.broker]
			for _, id := range slices.Sorted(maps.Keys(b.Addrs)) {
				var err error
				if addrs[id], err = addr(b.Name, id); err != nil {
					return nil, err
				}
			}
		}
		out = appendAddrs(append(out, r.body[done:e.at.start]...), addrs, quotedIDs)
		done = e.at.end
	}
	return append(out, r.body[done:]...), nil
}

// appendAddrs writes no white space: given any, rocketmq-client-go takes a slave for the master.
func appendAddrs(b []byte, addrs map[int64]string, quotedIDs bool) []byte {
	b = appendList(append(b, '{'), slices.Sorted(maps.Keys(addrs)), func(b []byte, id int64) []byte {
		if key := strconv.FormatInt(id, 10); quotedIDs {
			b = appendQuoted(b, key)
		} else {
			b = append(b, key...)
		}
		return appendQuoted(append(b, ':'), addrs[id])
	})
	return append(b, '}')
}

func (r *Route) appendBroker(b []byte, broker Broker) []byte {
	b = appendAddrs(append(b, `{"brokerAddrs":`...), broker.Addrs, r.QuotedIDs)
	b = appendQuoted(append(b, `,"brokerName":`...), broker.Name)
	return append(appendQuoted(append(b, `,"cluster":`...), broker.Cluster), '}')
}

// Encode returns r as the body of a reply to 105.
func (r *Route) Encode() []byte {
	b := appendList([]byte(`{"brokerDatas":[`), r.Brokers, r.appendBroker)
	b = appendList(append(b, `],"filterServerTable":{},"queueDatas":[`...), r.Queues, func(b []byte, q Queues) []byte {
		b = appendQuoted(append(b, `{"brokerName":`...), q.Broker)
		return fmt.Appendf(b, `,"perm":%d,"readQueueNums":%d,"topicSysFlag":0,"writeQueueNums":%d}`, q.Perm, q.Read,
			q.Write)
	})
	return append(b, "]}"...)
}

// EncodeCluster returns r's brokers as the body of a reply to 106.
func (r *Route) EncodeCluster() []byte {
	clusters := map[string][]string{}
	b := appendList([]byte(`{"brokerAddrTable":{`), r.Brokers, func(b []byte, broker Broker) []byte {
		clusters[broker.Cluster] = append(clusters[broker.Cluster], broker.Name)
		return r.appendBroker(append(appendQuoted(b, broker.Name), ':'), broker)
	})
	b = appendList(append(b, `},"clusterAddrTable":{`...), slices.Sorted(maps.Keys(clusters)),
		func(b []byte, name string) []byte {
			return append(appendList(append(appendQuoted(b, name), ":["...), clusters[name], appendQuoted), ']')
		})
	return append(b, "}}"...)
}

func appendList[T any](b []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendItem(b, item)
	}
	return b
}

// QueuesOn returns the topic's queues on the named broker.
func (r *Route) QueuesOn(broker string) (Queues, bool) {
	for _, q := range r.Queues {
		if q.Broker == broker {
			return q, true
		}
	}
	return Queues{}, false
}
