package redisstore

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// explain adds the cause to a failure to open, where the client's own words hide it.
func (u URL) explain(ctx context.Context, err error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	code, fromSentinels := codeOf(err), strings.Contains(err.Error(), "all sentinels") // the client has no type for it
	if fromSentinels && errors.Is(err, redis.Nil) {
		return fmt.Errorf("the sentinels know no master named %s; give the URL a name that SENTINEL MASTERS lists: %w",
			u.master, err)
	}
	for _, addr := range u.addrs {
		if fromSentinels && code != "" && answers(ctx, addr, u.isNoSentinel(addr)) {
			return fmt.Errorf("%s is not a sentinel; name the sentinels' port, usually 26379, or drop +sentinel and "+
				"the master's name: %w", addr, err)
		}
	}
	switch {
	case fromSentinels && (code == "NOAUTH" || code == "WRONGPASS"):
		return fmt.Errorf("the sentinels want an account of their own, apart from the master's; "+
			"end the URL with ?sentinel_password=PASSWORD, and &sentinel_user=USER if they have users: %w", err)
	case code == "NOAUTH":
		return fmt.Errorf("it wants a password; put :PASSWORD@ or USER:PASSWORD@ before the host: %w", err)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("its certificate is from an authority that is not trusted; "+
			"give the URL the option ca=FILE, with that authority in PEM: %w", err)
	case slices.Contains(notReady, code):
		return unavailable{err}
	case !errors.Is(err, io.EOF) && !errors.As(err, new(net.Error)) && !errors.As(err, new(tls.RecordHeaderError)):
		return err
	}
	for _, addr := range u.addrs {
		switch {
		case !u.tls && answers(ctx, addr, tlsHello):
			return fmt.Errorf("%s speaks only TLS; start the URL with rediss%s://: %w", addr, u.topology, err)
		case u.tls && answers(ctx, addr, plainPing):
			return fmt.Errorf("%s answers without TLS; start the URL with redis%s://, or name its tls-port: %w",
				addr, u.topology, err)
		case u.tls && answers(ctx, addr, u.wantsCertificate(addr)):
			return fmt.Errorf(
				"%s wants a client certificate that it trusts; give the URL the options cert=FILE&key=FILE: %w",
				addr, err)
		}
	}
	return unavailable{err}
}

// notReady are the answers of a Redis that is starting, or failing over.
var notReady = []string{"LOADING", "CLUSTERDOWN", "MASTERDOWN", "READONLY", "BUSY", "MOVED", "ASK", "TRYAGAIN"}

// unavailable adds [ErrUnavailable] to an error, and leaves its text as it is.
type unavailable struct{ error }

func (e unavailable) Unwrap() []error { return []error{ErrUnavailable, e.error} }

type greeting func(context.Context, net.Conn) bool

// answers tries a greeting, which carries no password, on a connection of its own.
func answers(ctx context.Context, addr string, greet greeting) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	deadline, _ := ctx.Deadline()
	return conn.SetDeadline(deadline) == nil && greet(ctx, conn)
}

// ask returns the first line of the answer.
func ask(conn net.Conn, command string) (string, error) {
	if _, err := io.WriteString(conn, command+"\r\n"); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(conn).ReadSlice('\n')
	return string(line), err
}

func plainPing(_ context.Context, conn net.Conn) bool {
	reply, _ := ask(conn, "PING")
	return strings.HasPrefix(reply, "+") || strings.HasPrefix(reply, "-")
}

// tlsConfigFor returns nil for a URL without TLS, or whose files have just gone.
func (u URL) tlsConfigFor(addr string) *tls.Config {
	config, _ := u.tlsConfig()
	if config != nil {
		host, _, _ := net.SplitHostPort(addr)
		config.ServerName = cmp.Or(config.ServerName, host)
	}
	return config
}

// isNoSentinel needs no password, since Redis looks a command up before it asks for one.
func (u URL) isNoSentinel(addr string) greeting {
	return func(_ context.Context, conn net.Conn) bool {
		if config := u.tlsConfigFor(addr); config != nil {
			conn = tls.Client(conn, config)
		}
		reply, _ := ask(conn, "SENTINEL MYID")
		return strings.HasPrefix(reply, "-ERR unknown command")
	}
}

// wantsCertificate finds a server that asks for one and then hangs up. Its alert
// would say so, but can be lost to the reset that follows.
func (u URL) wantsCertificate(addr string) greeting {
	return func(_ context.Context, conn net.Conn) bool {
		config, asked := u.tlsConfigFor(addr), false
		if config == nil {
			return false
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			asked = true
			if len(config.Certificates) > 0 {
				return &config.Certificates[0], nil
			}
			return new(tls.Certificate), nil
		}
		_, err := ask(tls.Client(conn, config), "PING")
		return asked && err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	}
}

// tlsHello trusts nobody, so a certificate ends the handshake.
func tlsHello(ctx context.Context, conn net.Conn) bool {
	err := tls.Client(conn,
		&tls.Config{MinVersion: tls.VersionTLS12, ServerName: "redis.invalid"}).HandshakeContext(ctx)
	_, hasCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return hasCertificate
}
