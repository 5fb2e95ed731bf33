package auth

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

type span struct{ first, last netip.Addr }

type whitelist []span

func (w whitelist) has(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return slices.ContainsFunc(w, func(s span) bool { return s.first.Compare(addr) <= 0 && addr.Compare(s.last) <= 0 })
}

// parseWhitelist reads Apache's forms: an address, "*", a list with commas,
// 10.0.0.{1,2}, 10.0.*.*, 10.0.0.1-100, and the same for IPv6.
func parseWhitelist(text string) (whitelist, error) {
	items := strings.Split(text, ",")
	if stem, last, ok := strings.Cut(text, "{"); ok && strings.HasSuffix(last, "}") {
		items = strings.Split(strings.TrimSuffix(last, "}"), ",")
		for i, item := range items {
			items[i] = stem + strings.TrimSpace(item)
		}
	}
	var w whitelist
	for _, item := range items {
		switch item = strings.TrimSpace(item); item {
		case "":
		case "*", "*.*.*.*", "*:*:*:*:*:*:*:*":
			w = append(w, span{netip.IPv4Unspecified(), netip.MustParseAddr("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")})
		default:
			s, ok := parseSpan(item)
			if !ok {
				return nil, fmt.Errorf("%.60q is not an address or a range; write it like 10.0.0.1, 10.0.0.*, 10.0.0.1-100 or 10.0.0.{1,2}", item)
			}
			w = append(w, s)
		}
	}
	return w, nil
}

// parseSpan allows one part to be a range or *, and only * after it.
func parseSpan(item string) (span, bool) {
	separator, top, parts := ".", "255", 4
	if strings.Contains(item, ":") && !strings.Contains(item, ".") {
		separator, top, parts = ":", "ffff", 8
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
			low[i], high[i], open = "0", top, true
		case open:
			return span{}, false
		case isRange:
			low[i], high[i], open = from, to, true
		}
	}
	first, err1 := netip.ParseAddr(strings.Join(low, separator))
	last, err2 := netip.ParseAddr(strings.Join(high, separator))
	s := span{first.Unmap(), last.Unmap()}
	return s, err1 == nil && err2 == nil && s.first.Is4() == s.last.Is4() && s.first.Compare(s.last) <= 0
}
