package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

// explain adds the cause to a failure to open, where the client's own words hide it.
func (u URL) explain(ctx context.Context, err error) error {
	code := codeOf(err)
	switch denied := code == "NOAUTH" || code == "WRONGPASS"; {
	case denied && strings.Contains(err.Error(), "all sentinels"): // the client has no type for it
		return fmt.Errorf("the sentinels want an account of their own, apart from the master's; "+
			"end the URL with ?sentinel_password=PASSWORD, and &sentinel_user=USER if they have users: %w", err)
	case code == "NOAUTH":
		return fmt.Errorf("it wants a password; put :PASSWORD@ or USER:PASSWORD@ before the host: %w", err)
	case !errors.Is(err, io.EOF) && !errors.As(err, new(net.Error)) && !errors.As(err, new(tls.RecordHeaderError)):
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, addr := range u.addrs {
		if u.tls && answers(ctx, addr, plainPing) {
			return fmt.Errorf("%s answers without TLS; start the URL with redis%s://, or name its tls-port: %w", addr, u.topology, err)
		} else if !u.tls && answers(ctx, addr, tlsHello) {
			return fmt.Errorf("%s speaks only TLS; start the URL with rediss%s://: %w", addr, u.topology, err)
		}
	}
	return err
}

// answers tries a greeting, which carries no password, on a connection of its own.
func answers(ctx context.Context, addr string, greet func(context.Context, net.Conn) bool) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	deadline, _ := ctx.Deadline()
	return conn.SetDeadline(deadline) == nil && greet(ctx, conn)
}

func plainPing(_ context.Context, conn net.Conn) bool {
	var first [1]byte
	_, err := conn.Write([]byte("PING\r\n"))
	if err == nil {
		_, err = conn.Read(first[:])
	}
	return err == nil && (first[0] == '+' || first[0] == '-')
}

// tlsHello trusts nobody, so a certificate ends the handshake.
func tlsHello(ctx context.Context, conn net.Conn) bool {
	err := tls.Client(conn, &tls.Config{MinVersion: tls.VersionTLS12, ServerName: "redis.invalid"}).HandshakeContext(ctx)
	_, hasCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return hasCertificate
}
