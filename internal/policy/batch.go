package policy

import (
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// BatchSize returns how many of the first sends, all for one queue, can go to the
// broker as one batch and be stored just as they would be singly. It is at least 1.
func BatchSize(sends []codec.Send, broker compat.Settings) int {
	first, size := &sends[0], 0
	for i := range sends {
		s := &sends[i]
		size += recordOverhead + len(s.Topic) + len(s.Body) + codec.PropertiesSize(s.Properties) + propertiesReserve
		// A plain entry in a batch flagged as compressed makes Java consumers skip the rest of their pull.
		if s.SysFlag != first.SysFlag || s.ReconsumeTimes != first.ReconsumeTimes || size > sizeLimit(broker) ||
			s.Properties.Get("__LITE_TOPIC") != "" || s.Properties.Get("_SYS_MSG_PRIORITY_") != "" {
			return max(i, 1)
		}
	}
	return len(sends)
}

// Batch joins sends that [BatchSize] has counted, in buf if they fit. The header has no
// properties, since on 4.9 they would override the entries' own.
func Batch(buf []byte, sends []codec.Send, broker compat.Settings) codec.Send {
	batch := sends[0]
	batch.Batch, batch.Flag, batch.Properties = true, 0, nil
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
