package gateway

import (
	"net"
	"net/netip"
	"sync"

	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/remoting"
)

// Link is a client's connection to a front end that relays nothing. It is listed among the clients
// until it is closed, and has the byte budget of any other connection.
type Link struct {
	*remoting.Guest
	// Listed is its place in [Gateway.Clients].
	Listed *Connection

	gateway *Gateway
	origin  Origin
}

// Origin returns that of a request on this connection.
func (l *Link) Origin(who Identity) Origin {
	from := l.origin
	from.Identity = who
	return from
}

// Charge counts bytes that are kept for the client, or gives them back. It closes a connection that
// goes over its budget.
func (l *Link) Charge(n int) {
	if err := l.Guest.Charge(n); err != nil {
		l.Drop(err)
	}
}

// Drop closes the connection for breaking a limit.
func (l *Link) Drop(why error) {
	l.gateway.Counters.Dropped.Add(1)
	l.gateway.cfg.Logger.Warn("closed a client's connection", "client", l.origin.Client.String(), "reason", why)
	_ = l.Close()
}

// Close may be called more than once.
func (l *Link) Close() error {
	l.gateway.Disconnect(l.Listed)
	return l.Guest.Close()
}

// Listener passes connections on to the server of a library. Each is a [*Link].
type Listener struct {
	gateway  *Gateway
	protocol history.Protocol
	addr     net.Addr
	guests   chan *remoting.Guest
	closed   chan struct{}
	close    func()
}

// Listen returns a listener for a protocol that shares the address addr.
func (g *Gateway) Listen(protocol history.Protocol, addr net.Addr) *Listener {
	l := &Listener{
		gateway: g, protocol: protocol, addr: addr, guests: make(chan *remoting.Guest), closed: make(chan struct{}),
	}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

// Give waits until the connection is accepted. It closes it if the listener is closed first.
func (l *Listener) Give(guest *remoting.Guest) {
	select {
	case l.guests <- guest:
	case <-l.closed:
		_ = guest.Close()
	}
}

// AcceptLink is [Listener.Accept] with the connection's own type.
func (l *Listener) AcceptLink() (*Link, error) {
	select {
	case guest := <-l.guests:
		from := Origin{Client: addrPort(guest.RemoteAddr()), Host: addrPort(guest.LocalAddr()), Protocol: l.protocol}
		listed := l.gateway.Connect(from.Client, l.protocol, "")
		return &Link{Guest: guest, Listed: listed, gateway: l.gateway, origin: from}, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Accept implements [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	link, err := l.AcceptLink()
	if err != nil {
		return nil, err
	}
	return link, nil
}

// Close implements [net.Listener].
func (l *Listener) Close() error {
	l.close()
	return nil
}

// Addr implements [net.Listener].
func (l *Listener) Addr() net.Addr { return l.addr }

func addrPort(a net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(a.String()) // a Unix socket has none
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}
