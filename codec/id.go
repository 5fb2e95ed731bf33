package codec

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

func hostSize(wide bool) int {
	if wide {
		return 16 + 4
	}
	return 4 + 4
}

// appendHost writes an IP in 4 or 16 bytes, and then the port. An IPv6 address
// has no 4-byte form and becomes 0.0.0.0, which leads to no other machine.
func appendHost(b []byte, host netip.AddrPort, wide bool) []byte {
	ip := host.Addr().As16()
	switch {
	case wide:
		b = append(b, ip[:]...)
	case host.Addr().Unmap().Is4():
		b = append(b, ip[12:]...)
	default:
		b = append(b, 0, 0, 0, 0)
	}
	return appendInt32(b, int32(host.Port()))
}

func parseHost(b []byte) netip.AddrPort {
	ip, _ := netip.AddrFromSlice(b[:len(b)-4])
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(b[len(b)-2:]))
}

// OffsetID is the id that a broker gives a message: its own address, and the
// message's place in its log. Clients dial the address to look the message up.
type OffsetID struct {
	Host   netip.AddrPort
	Offset int64
}

// String returns 32 hex digits, or 56 for an IPv6 host.
func (id OffsetID) String() string {
	b := appendInt64(appendHost(make([]byte, 0, 28), id.Host, id.Host.Addr().Is6()), id.Offset)
	return string(appendUpperHex(make([]byte, 0, 56), b))
}

// ParseOffsetID is the reverse of [OffsetID.String].
func ParseOffsetID(s string) (OffsetID, error) {
	b, err := hex.DecodeString(s)
	if err != nil || len(b) != hostSize(false)+8 && len(b) != hostSize(true)+8 {
		return OffsetID{}, fmt.Errorf("%w message id %.60q: want 32 or 56 hex digits", ErrMalformed, s)
	}
	split := len(b) - 8
	return OffsetID{Host: parseHost(b[:split]), Offset: int64(binary.BigEndian.Uint64(b[split:]))}, nil
}

// SetOffsetIDHost overwrites the host in each of a list of offset ids, as a
// batch's reply joins them with commas. Items of another length stay as they are.
func SetOffsetIDHost(ids []byte, host netip.AddrPort) {
	var buf [20]byte
	for len(ids) > 0 {
		var id []byte
		id, ids, _ = bytes.Cut(ids, []byte(","))
		if len(id) == 32 || len(id) == 56 {
			appendUpperHex(id[:0], appendHost(buf[:0], host, len(id) == 56))
		}
	}
}

func appendUpperHex(dst, src []byte) []byte {
	const digits = "0123456789ABCDEF"
	for _, c := range src {
		dst = append(dst, digits[c>>4], digits[c&15])
	}
	return dst
}

// RecallHandle lets a producer withdraw a delayed message. Java clients decode
// it to pick the broker, and ignore what follows the fifth item.
type RecallHandle struct {
	Topic     string
	Broker    string
	Due       int64 // epoch milliseconds
	UniqueKey string
	HeldID    string // a sixth item, which only tminus adds
}

// String returns the handle as a send's reply carries it.
func (h RecallHandle) String() string {
	b := append(make([]byte, 0, 192), "v1"...)
	for _, item := range []string{h.Topic, h.Broker} {
		b = append(append(b, ' '), item...)
	}
	b = strconv.AppendInt(append(b, ' '), h.Due, 10)
	b = append(append(b, ' '), strings.ReplaceAll(h.UniqueKey, " ", "_")...)
	if h.HeldID != "" {
		b = append(append(b, ' '), h.HeldID...)
	}
	return string(base64.URLEncoding.AppendEncode(make([]byte, 0, 256), b))
}

// ParseRecallHandle is the reverse of [RecallHandle.String].
func ParseRecallHandle(s string) (RecallHandle, error) {
	b, err := base64.URLEncoding.DecodeString(s)
	if items := strings.SplitN(string(b), " ", 6); err == nil && len(items) >= 5 && items[0] == "v1" {
		h := RecallHandle{Topic: items[1], Broker: items[2], UniqueKey: items[4]}
		if len(items) == 6 {
			h.HeldID = items[5]
		}
		if h.Due, err = strconv.ParseInt(items[3], 10, 64); err == nil {
			return h, nil
		}
	}
	return RecallHandle{}, fmt.Errorf("%w recall handle %.80q: pass on the one that the send returned", ErrMalformed, s)
}
