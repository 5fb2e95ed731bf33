package remoting

import (
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/policy"
)

// noteBypassed warns of pulled messages whose delay nobody kept: their producer sent them
// straight to a broker that does not know the property.
func (s *session) noteBypassed(records []byte) {
	for len(records) > 0 {
		raw, rest, err := codec.NextRecord(records)
		if err != nil {
			return
		}
		records = rest
		if !policy.MayBeEarly(raw.RawProperties()) {
			continue
		}
		record := raw.Decode()
		ask, early := policy.StoredEarly(&record)
		if !early {
			continue
		}
		total := s.p.bypassed.Add(1)
		s.p.cfg.Logger.Warn("a message was delivered before its time; point its producer at tminus",
			"topic", gateway.Short(record.Topic), "producer", record.BornHost.String(), "property", ask.String(),
			"stored", time.UnixMilli(record.StoreTime), "so_far", total)
	}
}
