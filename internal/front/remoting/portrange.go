package remoting

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	// vipGap is how far below a broker's port Java clients look for its VIP channel.
	vipGap = 2
	// portStep keeps each broker's two ports clear of the next one's.
	portStep = 4
)

// PortRange holds the brokers' ports: First, First+4 and so on. The zero value
// lets the system pick.
type PortRange struct{ First, Last uint16 }

// ParsePortRange reads "19911-20310", a single port, or "0".
func ParsePortRange(s string) (PortRange, error) {
	from, to, isRange := strings.Cut(s, "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, err2 := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if err1 != nil || err2 != nil || first > last || last != 0 && first <= vipGap {
		return PortRange{}, fmt.Errorf(
			"%.40q is not a range of ports; write FIRST-LAST within 3-65535, like 19911-20310, or 0 for any free ones",
			s)
	}
	return PortRange{First: uint16(first), Last: uint16(last)}, nil
}

// String is the reverse of [ParsePortRange].
func (r PortRange) String() string {
	if r.isAny() {
		return "0"
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

func (r PortRange) isAny() bool { return r.Last == 0 }

func (r PortRange) has(port uint16) bool {
	return r.isAny() || r.First <= port && port <= r.Last && (port-r.First)%portStep == 0
}
