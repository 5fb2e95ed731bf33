package auth

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

type span struct{ first, last netip.Addr }

type addresses []span

func (w addresses) has(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(w, func(s span) bool { return s.first.Compare(addr) <= 0 && addr.Compare(s.last) <= 0 })
}

// parseAddresses reads Apache's forms: an address, "*", a list with commas,
// 10.0.0.{1,2}, 10.0.*.*, 10.0.0.1-100, 10.0.0.0/24, and the same for IPv6.
func parseAddresses(text string) (addresses, error) {
	items := strings.Split(text, ",")
	if stem, last, ok := strings.Cut(text, "{"); ok && strings.HasSuffix(last, "}") {
		items = strings.Split(strings.TrimSuffix(last, "}"), ",")
		for i, item := range items {
			items[i] = stem + strings.TrimSpace(item)
		}
	}
	var w addresses
	for _, item := range items {
		switch item = strings.TrimSpace(item); item {
		case "":
		case "*", "*.*.*.*", "*:*:*:*:*:*:*:*":
			w = append(w, span{netip.IPv4Unspecified(), netip.MustParseAddr("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")})
		default:
			s, ok := parseSpan(item)
			if !ok {
				return nil, fmt.Errorf("%.60q is not an address or a range; "+
					"write it like 10.0.0.1, 10.0.0.0/24, 10.0.0.*, 10.0.0.1-100 or 10.0.0.{1,2}", item)
			}
			w = append(w, s)
		}
	}
	return w, nil
}

// parseSpan allows one part to be a range or *, and only * after it.
func parseSpan(item string) (span, bool) {
	if network, err := netip.ParsePrefix(item); err == nil {
		return spanOf(network), true
	}
	separator := "."
	top := "255"
	parts := 4
	if strings.Contains(item, ":") && !strings.Contains(item, ".") {
		separator = ":"
		top = "ffff"
		parts = 8
	}
	low := strings.Split(item, separator)
	for low[len(low)-1] == "*" && len(low) < parts && !strings.Contains(item, "::") {
		low = append(low, "*")
	}
	high, open := slices.Clone(low), false
	for i, part := range low {
		from, to, isRange := strings.Cut(part, "-")
		switch {
		case part == "*":
			low[i] = "0"
			high[i] = top
			open = true
		case open:
			return span{}, false
		case isRange:
			low[i] = from
			high[i] = to
			open = true
		}
	}
	first, err1 := netip.ParseAddr(strings.Join(low, separator))
	last, err2 := netip.ParseAddr(strings.Join(high, separator))
	s := span{first.Unmap(), last.Unmap()}
	return s, err1 == nil && err2 == nil && s.first.Is4() == s.last.Is4() && s.first.Compare(s.last) <= 0
}

func spanOf(network netip.Prefix) span {
	first := network.Masked().Addr()
	top := first.AsSlice()
	for bit := network.Bits(); bit < first.BitLen(); bit++ {
		top[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(top) // it has the length of first
	return span{first, last}
}
