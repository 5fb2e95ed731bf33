package policy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// BatchSize returns how many of the first sends, all for one queue, can go to the
// broker as one batch and be stored just as they would be singly. It is at least 1.
func BatchSize(sends []codec.Send, broker compat.Settings) int {
	first := &sends[0]
	size := 0
	for i := range sends {
		s := &sends[i]
		size += recordOverhead + len(s.Topic) + len(s.Body) + codec.PropertiesSize(s.Properties) + propertiesReserve
		// A plain entry in a batch flagged as compressed makes Java consumers skip the rest of their pull.
		alike := s.SysFlag == first.SysFlag && s.ReconsumeTimes == first.ReconsumeTimes
		if !alike || size > SizeLimit(broker) || !MayBatch(s, broker) {
			return max(i, 1)
		}
	}
	return len(sends)
}

// MayBatch reports whether the broker is known to store a send in a batch as it would store it singly.
func MayBatch(send *codec.Send, broker compat.Settings) bool {
	if !broker.Batches || send.SysFlag&codec.SysTransactionMask != 0 {
		return false
	}
	return !slices.ContainsFunc(send.Properties, func(p codec.Pair) bool { return isForTheBroker(p.Name) })
}

// ChecksBatches reports whether a broker refuses a batch from an account that may not send to
// its topic. ACL 1.0, which was removed in 5.3.3, checks only a batch's signature.
func ChecksBatches(broker compat.Settings) bool {
	const version533 = 479
	return !broker.ACL || broker.Version >= version533
}

// isForTheBroker reports a property that a broker may act on. It does that only for a single
// send, because it never reads the properties inside a batch. Apache gives such properties
// one of three prefixes, as in INNER_MULTI_DISPATCH, _SYS_MSG_PRIORITY_ and __LITE_TOPIC.
// So any name with one counts, unless brokers are known to ignore it.
func isForTheBroker(name string) bool {
	switch name {
	case "POP_CK":
		return true
	case compat.PropertyStartDeliverTime, "__SHARDINGKEY", "__SHARDING_KEY", "__BORNHOST", codec.PropertyTransactionID:
		return false
	}
	return strings.HasPrefix(name, "INNER_") || strings.HasPrefix(name, "_SYS_") || strings.HasPrefix(name, "__")
}

// Batch joins sends that [BatchSize] has counted, in buf if they fit. The header has no
// properties, since on 4.9 they would override the entries' own.
func Batch(buf []byte, sends []codec.Send, broker compat.Settings) codec.Send {
	batch := sends[0]
	batch.Batch = true
	batch.Flag = 0
	batch.Properties = nil
	var added codec.Pairs
	if broker.Version >= compat.Version5 && broker.Cluster != "" { // 5.5 adds these to single sends only
		added = codec.Pairs{
			{Name: codec.PropertyCluster, Value: broker.Cluster},
			{Name: codec.PropertyRegion, Value: broker.Region},
			{Name: codec.PropertyTraceOn, Value: strconv.FormatBool(broker.TraceOn)},
		}
	}
	batch.Body = buf[:0]
	var properties codec.Pairs
	for i := range sends {
		s := &sends[i]
		properties = append(properties[:0], s.Properties...)
		for _, p := range added {
			properties.Set(p.Name, p.Value)
		}
		if s.BornTime != batch.BornTime {
			properties = append(properties, codec.Int(compat.PropertyBorn, s.BornTime))
		}
		entry := codec.BatchEntry{Flag: s.Flag, Body: s.Body, Properties: properties}
		batch.Body = entry.Append(batch.Body)
	}
	return batch
}
