package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/tminus-mq/tminus/remoting"
)

// DialTimeout is short, to suit a proxy whose clients are waiting.
const DialTimeout = 2 * time.Second

// Dialer opens a connection to a name server or a broker. It returns a TCP or Unix socket.
type Dialer func(ctx context.Context, addr string) (net.Conn, error)

// DialTCP is the [Dialer] for a cluster on the network.
func DialTCP(ctx context.Context, addr string) (net.Conn, error) {
	return (&net.Dialer{Timeout: DialTimeout}).DialContext(ctx, "tcp", addr)
}

// DialTLS returns the [Dialer] for a cluster that speaks TLS. config is called for each
// connection. Unless it names a server, the certificate must be for the host dialled.
func DialTLS(config func() *tls.Config, handshakeTimeout time.Duration) Dialer {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := DialTCP(ctx, addr)
		if err != nil {
			return nil, err
		}
		c := config().Clone()
		if c.ServerName == "" {
			c.ServerName, _, _ = net.SplitHostPort(addr) // it has just been dialled
		}
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		return remoting.ClientTLS(ctx, conn, c)
	}
}

// patiently dials again after a time-out, for as long as the request lasts.
func patiently(dial Dialer) Dialer {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		for {
			conn, err := dial(ctx, addr)
			netErr, ok := errors.AsType[net.Error](err)
			if !ok || !netErr.Timeout() || ctx.Err() != nil {
				return conn, err
			}
		}
	}
}
