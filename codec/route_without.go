package codec

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Without returns r as the name server would give it if some of its brokers were down. A name
// with no id left is taken out of every table, as clients fail on queues that have no address.
// All else stays, known to this package or not. r must come from [ParseRoute].
func (r *Route) Without(omit func(broker string, id int64) bool) (*Route, error) {
	p := pruner{omit: omit, gone: map[string]bool{}}
	for _, b := range r.Brokers {
		left := 0
		for id := range b.Addrs {
			if !omit(b.Name, id) {
				left++
			}
		}
		p.gone[b.Name] = left == 0
	}
	pruned, err := ParseRoute(editMembers(r.body, p.table))
	if err != nil {
		return nil, err
	}
	pruned.QuotedIDs = r.QuotedIDs
	return pruned, nil
}

// pruner edits JSON values. Its methods return nil for a value that is to go.
type pruner struct {
	omit func(broker string, id int64) bool
	gone map[string]bool
}

func (p pruner) table(key string, value []byte) []byte {
	switch key {
	case "brokerDatas", "queueDatas":
		return editItems(value, p.entry)
	case "brokerAddrTable":
		return editMembers(value, func(_ string, broker []byte) []byte { return p.entry(broker) })
	case "topicQueueMappingByBroker":
		return editMembers(value, p.unlessGone)
	case "clusterAddrTable":
		return editMembers(value, func(_ string, names []byte) []byte {
			return editItems(names, func(name []byte) []byte { return p.unlessGone(textOf(name), name) })
		})
	case "orderTopicConf": // "broker-a:4;broker-b:4"
		all := strings.Split(textOf(value), ";")
		kept := slices.DeleteFunc(slices.Clone(all), func(part string) bool {
			name, _, _ := strings.Cut(part, ":")
			return p.gone[name]
		})
		if len(kept) < len(all) {
			return appendQuoted(nil, strings.Join(kept, ";"))
		}
	}
	return value
}

func (p pruner) unlessGone(broker string, value []byte) []byte {
	if p.gone[broker] {
		return nil
	}
	return value
}

// entry edits an object that has a broker's name, and perhaps its addresses.
func (p pruner) entry(object []byte) []byte {
	var name string
	editMembers(object, func(key string, value []byte) []byte {
		if key == "brokerName" {
			name = textOf(value)
		}
		return nil
	})
	return p.unlessGone(name, editMembers(object, func(key string, value []byte) []byte {
		if key != "brokerAddrs" {
			return value
		}
		return editMembers(value, func(key string, addr []byte) []byte {
			id, _ := strconv.ParseInt(key, 10, 64) // ParseRoute has checked it
			if p.omit(name, id) {
				return nil
			}
			return addr
		})
	}))
}

func textOf(value []byte) string {
	s := &scanner{b: value}
	return string(s.text(s.value()))
}

// rawValue consumes a value, and returns it as it is written.
func (s *scanner) rawValue() []byte {
	s.peek()
	start := s.pos
	s.value()
	return s.b[start:s.pos]
}

// editMembers returns an object whose values have gone through edit. What is no object stays as it is.
func editMembers(object []byte, edit func(key string, value []byte) []byte) []byte {
	s := &scanner{b: object}
	if s.peek() != '{' {
		return object
	}
	var members [][]byte
	for ok := s.open('{', '}'); ok; ok = s.more('}') {
		key := s.rawValue()
		s.take(':')
		if value := edit(textOf(key), s.rawValue()); value != nil {
			members = append(members, fmt.Appendf(nil, "%s:%s", key, value))
		}
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
}

// editItems is editMembers for an array.
func editItems(array []byte, edit func(item []byte) []byte) []byte {
	s := &scanner{b: array}
	if s.peek() != '[' {
		return array
	}
	var items [][]byte
	s.array(func() {
		if item := edit(s.rawValue()); item != nil {
			items = append(items, item)
		}
	})
	return fmt.Appendf(nil, "[%s]", bytes.Join(items, []byte(",")))
}
