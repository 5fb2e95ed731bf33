package remoting

import (
	"net/netip"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/policy"
)

// rewriteRecords also restores born times and delay properties, which shortens records.
// From the first one that cannot be read the body stays as it is; clients stop there too.
func rewriteRecords(f codec.Frame, host netip.AddrPort) codec.Frame {
	body := f.Body()
	size, rest := 0, body
	for len(rest) > 0 {
		record, after, err := codec.NextRecord(rest)
		if err != nil {
			break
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
