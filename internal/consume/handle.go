package consume

import (
	"encoding/base64"
	"hash/crc32"
	"math/rand/v2"

	"github.com/tminus-mq/tminus/internal/leases"
	"github.com/tminus-mq/tminus/internal/packed"
)

const (
	handleVersion = 1
	maxHandle     = 1024
)

// handle is what a consumer names a delivery by. It stays the same when the deadline moves.
type handle struct {
	leases.Claim
	deadline int64 // the first one
}

// sumOf ties a handle to its subscription, so that one that is used for another is not taken for a repeat.
func sumOf(name leases.Subscription) int64 { return int64(crc32.ChecksumIEEE(name.Append(nil))) }

func formatHandle(sum int64, l *leases.Lease) string {
	b := packed.AppendInts(make([]byte, 0, 64), handleVersion, sum, l.Offset, l.Token, l.Deadline)
	return base64.RawURLEncoding.EncodeToString(l.Queue.Append(b))
}

func parseHandle(name leases.Subscription, text string) (h handle, err error) {
	if len(text) > maxHandle {
		return h, ErrBadHandle
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	r := packed.Reader{Rest: b}
	if err != nil || r.Int() != handleVersion || r.Int() != sumOf(name) {
		return h, ErrBadHandle
	}
	h.Offset = r.Int()
	h.Token = r.Int()
	h.deadline = r.Int()
	h.Queue = leases.ReadQueue(&r)
	if r.Err != nil || len(r.Rest) > 0 || h.Offset < 0 || h.Token <= 0 {
		return handle{}, ErrBadHandle
	}
	return h, nil
}

// newToken cannot be guessed: Go seeds this generator from the system, and it is cryptographically strong.
func newToken() int64 { return rand.Int64() | 1 }
