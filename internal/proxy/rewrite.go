package proxy

import (
	"net/netip"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// rewrite replaces the broker's address in a frame from it, in place. Clients dial
// the address inside an offset id to look a message up, and a record's store host
// to send it back.
func (s *session) rewrite(f codec.Frame, h codec.Head) codec.Frame {
	if !h.IsReply() {
		if h.Code != codec.CheckTransaction && h.Code != codec.ConsumeDirectly {
			return f
		}
		host := s.storeHost()
		codec.SetOffsetIDHost(f.RawField("offsetMsgId"), host)
		return rewriteRecords(f, host)
	}
	switch k := s.waiting.take(h.Opaque); {
	case k == send || k == reply:
		codec.SetOffsetIDHost(f.RawField("msgId"), s.storeHost())
	case (k == pull || k == query) && len(f.Body()) > 0:
		return rewriteRecords(f, s.storeHost())
	}
	return f
}

// rewriteRecords also restores born times, which shortens records. From the first
// one that cannot be read the body stays as it is; clients stop there too.
func rewriteRecords(f codec.Frame, host netip.AddrPort) codec.Frame {
	body := f.Body()
	size, rest := 0, body
	for len(rest) > 0 {
		record, after, err := codec.NextRecord(rest)
		if err != nil {
			break
		}
		record.SetStoreHost(host)
		compat.RestoreBorn(&record)
		if size+len(rest) < len(body) {
			copy(body[size:], record.Bytes())
		}
		size, rest = size+len(record.Bytes()), after
	}
	return f.TrimBody(size + copy(body[size:], rest))
}
