package remoting

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	// tlsHandshakeByte starts every TLS connection. A frame starts with 0, or 1 at 16 MiB.
	tlsHandshakeByte = 0x16
	handshakeTimeout = 10 * time.Second
	// stuckWrite ends a bridge whose peer takes nothing for so long.
	stuckWrite = time.Minute
)

// errSilent is a peer that left, or sat idle, without a byte: a load balancer's check.
var errSilent = errors.New("it sent nothing")

// negotiate returns the socket that carries a new connection's frames in the clear, or a [*Guest].
// gnet has no TLS, so that is ended in goroutines, which copy to a socket pair.
func (e *Engine) negotiate(nc net.Conn, sharing *Sharing) (net.Conn, error) {
	defer context.AfterFunc(e.stopping, func() { _ = nc.Close() })()
	config := cmp.Or(sharing.TLS, e.opts.TLS)
	first, err := e.peek(nc)
	switch {
	case err != nil:
		return nil, errSilent
	case first == tlsHandshakeByte && config != nil:
		return e.negotiateTLS(nc, config, sharing)
	case e.opts.RequireTLS:
		return nil, errors.New("it does not speak TLS, which is required; turn TLS on in the client, " +
			"as tls.enable=true does in Java")
	case sharing.takes(first):
		return e.newGuest(nc, nil)
	}
	return nc, nil
}

func (e *Engine) negotiateTLS(nc net.Conn, config *tls.Config, sharing *Sharing) (net.Conn, error) {
	secure := tls.Server(nc, config)
	if err := shakeHands(e.stopping, secure); err != nil {
		return nil, err
	}
	var first []byte
	if sharing.Serve != nil {
		var err error
		if first, err = e.readStart(secure, nil, 1); err != nil {
			return nil, err
		}
		if sharing.takes(first[0]) {
			return e.newGuest(secure, first)
		}
	}
	near, far, err := SocketPair()
	if err != nil {
		return nil, err
	}
	_, _ = far.Write(first) // a new pair has room
	e.bridges.Go(func() {
		// A stop gives the last replies a moment to get through.
		defer context.AfterFunc(e.stopping, func() { time.AfterFunc(3*time.Second, func() { _ = nc.Close() }) })()
		bridge(secure, far)
	})
	return near, nil
}

func (e *Engine) peek(nc net.Conn) (byte, error) {
	socket, ok := nc.(syscall.Conn)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	_ = nc.SetReadDeadline(time.Now().Add(e.opts.IdleTimeout)) // on a closed socket the read fails too
	var first [1]byte
	n := 0
	if err := raw.Read(func(fd uintptr) bool {
		n, _, err = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	}); err != nil || n < 1 {
		return 0, io.EOF
	}
	return first[0], nc.SetReadDeadline(time.Time{})
}

// ClientTLS makes conn a TLS client, and returns a socket that carries its traffic in
// the clear, fit for [Conn.Connect] as for [NewClient]. It closes conn if it fails.
func ClientTLS(ctx context.Context, conn net.Conn, config *tls.Config) (net.Conn, error) {
	secure := tls.Client(conn, config)
	var near, far net.Conn
	err := shakeHands(ctx, secure)
	if err == nil {
		near, far, err = SocketPair()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	go bridge(secure, far) // it ends when either side closes
	return near, nil
}

func shakeHands(ctx context.Context, secure *tls.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS with %s: %w", secure.RemoteAddr(), err)
	}
	return nil
}

// bridge copies both ways until either side ends, and then closes both.
func bridge(a, b net.Conn) {
	var both sync.WaitGroup
	both.Go(func() { pump(a, b) })
	pump(b, a)
	both.Wait()
}

func pump(to, from net.Conn) {
	defer func() { _, _ = to.Close(), from.Close() }()
	for buf := make([]byte, 8<<10); ; {
		n, err := from.Read(buf)
		if n > 0 {
			_ = to.SetWriteDeadline(time.Now().Add(stuckWrite))
			if _, err := to.Write(buf[:n]); err != nil {
				return
			}
		}
		if err != nil {
			return
		}
	}
}
