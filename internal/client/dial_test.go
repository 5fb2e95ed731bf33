package client

import (
	"crypto/tls"
	"crypto/x509"
	"net/http/httptest"
	"testing"
)

func TestACommandOutwaitsAHandshakeThatTheProxyWouldNot(t *testing.T) {
	t.Parallel()
	busy := httptest.NewUnstartedServer(nil)
	proxyGaveUp := make(chan struct{})
	greeted := make(chan struct{}, 2)
	busy.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		greeted <- struct{}{}
		<-proxyGaveUp
		return nil, nil
	}}
	busy.StartTLS()
	defer busy.Close()
	addr, trust := busy.Listener.Addr().String(), &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(busy.Certificate())

	dial := func(d Dialer) error {
		conn, err := d(t.Context(), addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	command := make(chan error)
	go func() { command <- dial(Endpoint{TLS: trust}.Dialer()) }()
	select {
	case <-greeted: // so the command has waited the longer
	case err := <-command:
		t.Fatalf("the command ended before its handshake: %v", err)
	}
	if dial(DialTLS(func() *tls.Config { return trust }, DialTimeout)) == nil {
		t.Error("the proxy shook hands with a silent server")
	}
	close(proxyGaveUp)
	if err := <-command; err != nil {
		t.Errorf("the command gave up too: %v", err)
	}
}
