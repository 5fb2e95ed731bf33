package remoting

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

var errRangeFull = errors.New("none is free")

// pair is a broker's port and its VIP port.
type pair struct {
	port      uint16
	main, vip net.Listener
}

func (b pair) close() {
	for _, l := range []net.Listener{b.main, b.vip} {
		if l != nil {
			_ = l.Close()
		}
	}
}

func (p *ports) listen(port uint16) (net.Listener, error) {
	return net.Listen("tcp", netip.AddrPortFrom(p.home.Addr(), port).String())
}

func (p *ports) bind(port uint16) (pair, error) {
	main, err := p.listen(port)
	if err != nil {
		return pair{}, err
	}
	addr, _ := netip.ParseAddrPort(main.Addr().String())
	vip, err := p.listen(addr.Port() - vipGap)
	if err != nil {
		_ = main.Close()
		return pair{}, err
	}
	return pair{port: addr.Port(), main: main, vip: vip}, nil
}

// bindUnassigned passes over ports that other programs are using.
func (p *ports) bindUnassigned(all []assignment) (pair, error) {
	taken := func(port uint16) bool {
		return slices.ContainsFunc(all, func(a assignment) bool {
			return max(a.Port, port)-min(a.Port, port) < portStep
		})
	}
	candidates := make([]uint16, 100) // zeros: that many tries at what the system offers
	if !p.span.isAny() {
		candidates = nil
		for port := int(p.span.First); port <= int(p.span.Last); port += portStep {
			candidates = append(candidates, uint16(port))
		}
	}
	for _, port := range slices.DeleteFunc(candidates, taken) {
		bound, err := p.bind(port)
		if err == nil && !taken(bound.port) {
			return bound, nil
		} else if err != nil && !errors.Is(err, syscall.EADDRINUSE) {
			return pair{}, err
		}
		bound.close()
	}
	return pair{}, fmt.Errorf(
		"%w in --broker-ports %s, of which %d are assigned; widen the range, by %d for each broker",
		errRangeFull, p.span, len(all), portStep)
}

// VIPPortIsFree reports whether a broker served on l could have its VIP port too.
func VIPPortIsFree(l net.Listener) bool {
	p := newPorts(Config{Listener: l}, nil)
	vip, err := p.listen(p.home.Port() - vipGap)
	return err == nil && vip.Close() == nil
}
