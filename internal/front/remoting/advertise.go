package remoting

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Advertise is the address that clients are told to dial. Zero parts are the real ones.
type Advertise struct {
	Host string
	Port uint16 // only with [Config.OnlyBroker]
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_]([A-Za-z0-9_.-]{0,252})$`)

// ParseAdvertise reads "host" or "host:port".
func ParseAdvertise(s string) (Advertise, error) {
	a := Advertise{Host: strings.Trim(s, "[]")}
	var err error
	if host, port, splitErr := net.SplitHostPort(s); splitErr == nil {
		var n uint64
		n, err = strconv.ParseUint(port, 10, 16)
		a = Advertise{Host: host, Port: uint16(n)}
	}
	ip, ipErr := netip.ParseAddr(a.Host)
	if err != nil || ip.IsUnspecified() || ipErr != nil && !hostName.MatchString(a.Host) {
		return Advertise{}, fmt.Errorf(
			"%.80q is not an address that clients can dial; write a host name or an IP, like mq.example.com", s)
	}
	return a, nil
}

// String is the reverse of [ParseAdvertise].
func (a Advertise) String() string {
	if a.Port == 0 {
		return a.Host
	}
	return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port)))
}

// resolve finds the IP for records and ids, which have no room for a name.
func (a Advertise) resolve(ctx context.Context) (netip.Addr, error) {
	if ip, err := netip.ParseAddr(a.Host); err == nil || a.Host == "" {
		return ip, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", a.Host)
	if err != nil {
		return netip.Addr{}, err
	}
	return ips[0].Unmap(), nil
}

// dialAddr returns what a client that arrived at local is to dial for one of tminus's ports.
func (p *Proxy) dialAddr(local netip.AddrPort, port uint16) string {
	a := p.cfg.Advertise
	return Advertise{Host: cmp.Or(a.Host, local.Addr().String()), Port: cmp.Or(a.Port, port)}.String()
}

// storeHost is dialAddr for records and ids.
func (p *Proxy) storeHost(local netip.AddrPort, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(cmp.Or(p.advertiseIP, local.Addr()), cmp.Or(p.cfg.Advertise.Port, port))
}
