package bridge

import (
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/internal/policy"
)

const (
	propertyVia = policy.PropertyVia
	idLength    = 10
)

// via is the value of TMINUS_VIA: "PATH;SEAL;SEAL;OFFSET;QUEUE;BROKER".
//
// The property outlives the copy: it is on the retry of a message that a consumer failed,
// and on one that an application sends on. Those are new messages, so a seal ties it
// to the topic, the reconsume count and the born time that the copy had. There are two
// because an entry of a batch shows its own born time through tminus, and otherwise the batch's.
type via struct {
	path  string // the ids of the bridges that the message has crossed, latest last, with commas between
	seals [2]uint32
	// Where the latest bridge found it.
	offset int64
	queue  int32
	broker string
}

func (v via) String() string {
	b := append(make([]byte, 0, 96), v.path...)
	for _, n := range v.seals {
		b = strconv.AppendUint(append(b, ';'), uint64(n), 16)
	}
	b = strconv.AppendInt(append(b, ';'), v.offset, 10)
	b = strconv.AppendInt(append(b, ';'), int64(v.queue), 10)
	return string(append(append(b, ';'), v.broker...))
}

func parseVia(s string) (via, bool) {
	if s == "" {
		return via{}, false
	}
	items := strings.SplitN(s, ";", 6)
	if len(items) < 6 {
		return via{}, false
	}
	ok := true
	number := func(s string, base, bits int) uint64 {
		n, err := strconv.ParseUint(s, base, bits)
		ok = ok && err == nil
		return n
	}
	v := via{
		path: items[0], seals: [2]uint32{uint32(number(items[1], 16, 32)), uint32(number(items[2], 16, 32))},
		offset: int64(number(items[3], 10, 62)), queue: int32(number(items[4], 10, 31)), broker: items[5],
	}
	for id := range strings.SplitSeq(v.path, ",") {
		ok = ok && isID(id)
	}
	return v, ok
}

func isID(s string) bool {
	return len(s) == idLength && !strings.ContainsFunc(s, func(c rune) bool {
		return (c < 'A' || c > 'Z') && (c < '2' || c > '7')
	})
}

// writer returns the id of the bridge that wrote the message, or "".
func (v via) writer() string { return v.path[strings.LastIndexByte(v.path, ',')+1:] }

// isFrom reports whether bridge id made the copy from this source queue.
func (v via) isFrom(id string, source Queue) bool {
	return v.writer() == id && v.queue == source.ID && v.broker == source.Broker
}

// laneOf returns the lane whose copy m is, if bridge id wrote it.
func (s *sink) laneOf(id string, m *message) *lane {
	for _, l := range s.Lanes {
		if m.via.isFrom(id, l.Source) {
			return l
		}
	}
	return nil
}
