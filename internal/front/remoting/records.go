package remoting

import (
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/policy"
	"github.com/tminus-mq/tminus/internal/wire"
)

// rewriteRecords also restores born times and delay properties, which shortens records.
// From the first one that cannot be read the body stays as it is; clients stop there too.
func (s *session) rewriteRecords(f codec.Frame, kind wire.Kind) codec.Frame {
	host := s.storeHost()
	body := f.Body()
	size, rest := 0, body
	for len(rest) > 0 {
		record, after, err := codec.NextRecord(rest)
		if err != nil {
			break
		}
		if kind == wire.Pull && policy.MayBeEarly(record.RawProperties()) {
			s.noteIfEarly(record.Decode())
		}
		record.SetStoreHost(host)
		policy.Restore(&record)
		if size+len(rest) < len(body) {
			copy(body[size:], record.Bytes())
		}
		size += len(record.Bytes())
		rest = after
	}
	return f.TrimBody(size + copy(body[size:], rest))
}

// noteIfEarly warns of a pulled message whose delay nobody kept: its producer sent it
// straight to a broker that does not know the property.
func (s *session) noteIfEarly(record codec.Record) {
	ask, early := policy.StoredEarly(&record)
	if !early {
		return
	}
	total := s.gateway.Counters.Bypassed.Add(1)
	s.p.cfg.Logger.Warn("a message was delivered before its time; point its producer at tminus",
		"topic", wire.Short(record.Topic), "producer", record.BornHost.String(), "property", ask.String(),
		"stored", time.UnixMilli(record.StoreTime), "so_far", total)
}
