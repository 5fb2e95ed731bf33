package codec

import (
	"math"
	"strings"
)

// Names of the message properties that RocketMQ itself reads or writes.
const (
	PropertyTags        = "TAGS"
	PropertyKeys        = "KEYS" // separated by spaces
	PropertyUniqueKey   = "UNIQ_KEY"
	PropertyWait        = "WAIT"
	PropertyDelayLevel  = "DELAY"
	PropertyRealTopic   = "REAL_TOPIC"
	PropertyRealQueue   = "REAL_QID"
	PropertyTransaction = "TRAN_MSG"
	PropertyCluster     = "CLUSTER"
	PropertyRegion      = "MSG_REGION"
	PropertyTraceOn     = "TRACE_ON"

	// Those of a transaction's half message.
	PropertyProducerGroup = "PGROUP"
	PropertyTransactionID = "__transactionId__"
	PropertyImmunity      = "CHECK_IMMUNITY_TIME_IN_SECONDS"
)

// MaxPropertiesSize is the most that a stored record can hold, the broker's additions included.
const MaxPropertiesSize = math.MaxInt16

const (
	endOfName  = "\x01"
	endOfValue = "\x02"
)

// ParseProperties reads a property string. Like a broker, it does without the
// last separator, and passes over an item that has no name.
func ParseProperties(s string) Pairs {
	if s == "" {
		return nil
	}
	p := make(Pairs, 0, strings.Count(s, endOfValue)+1)
	for item := range strings.SplitSeq(s, endOfValue) {
		if name, value, ok := strings.Cut(item, endOfName); ok && name != "" {
			p = append(p, Pair{name, value})
		}
	}
	return p
}

// PropertiesSize returns the length of the property string for p.
func PropertiesSize(p Pairs) int {
	n := 0
	for _, f := range p {
		n += len(f.Name) + len(f.Value) + 2
	}
	return n
}

func appendProperties(b []byte, p Pairs) []byte {
	for _, f := range p {
		b = append(append(b, f.Name...), endOfName...)
		b = append(append(b, f.Value...), endOfValue...)
	}
	return b
}

// FormatProperties returns the property string for p. The format has no escapes, so
// names and values must not hold the bytes 1 and 2.
func FormatProperties(p Pairs) string {
	return string(appendProperties(make([]byte, 0, PropertiesSize(p)), p))
}
