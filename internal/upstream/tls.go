package upstream

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/tminus-mq/tminus/remoting"
)

// DialTLS returns the [Dialer] for a cluster that speaks TLS. config is called for each
// connection. Unless it names a server, the certificate must be for the host dialled.
func DialTLS(config func() *tls.Config) Dialer { return dialTLS(config, dialTimeout) }

func dialTLS(config func() *tls.Config, handshakeTimeout time.Duration) Dialer {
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
