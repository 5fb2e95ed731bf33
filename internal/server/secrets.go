package server

import (
	"context"
	"crypto/tls"
	"sync"

	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/pemfiles"
	"github.com/tminus-mq/tminus/internal/reload"
)

// secrets are read from files, and follow them. Each is nil if it is not configured.
type secrets struct {
	accounts    func() *auth.Accounts
	clientTLS   *tls.Config
	upstreamTLS func() *tls.Config
}

func (s *Server) readSecrets(context.Context) (err error) {
	c := &s.cfg
	if c.ACL != "" {
		s.secrets.accounts, err = follow(s, "--acl",
			func(files [][]byte) (*auth.Accounts, error) { return auth.Parse(files[0]) }, c.ACL)
		if err != nil {
			return err
		}
	}
	if c.TLSCert != "" {
		current, err := follow(s, "--tls-cert", c.clientTLS, c.TLSCert, c.TLSKey, c.TLSClientCA)
		if err != nil {
			return err
		}
		s.secrets.clientTLS = &tls.Config{
			GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current(), nil },
		}
	}
	if c.UpstreamTLS {
		s.secrets.upstreamTLS, err = follow(s, "--upstream-tls",
			pemfiles.Client(c.UpstreamServerName, c.UpstreamTLSInsecure), c.UpstreamCert, c.UpstreamKey, c.UpstreamCA)
	}
	return err
}

func follow[T any](s *Server, flag string, parse func([][]byte) (*T, error), paths ...string) (func() *T, error) {
	value, err := reload.Open(flag, parse, paths...)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() { value.Follow(ctx, s.cfg.Logger) })
	s.onClose(func() error {
		stop()
		following.Wait()
		return nil
	})
	return value.Get, nil
}

func (c *Config) clientTLS(files [][]byte) (*tls.Config, error) {
	config, authorities, err := pemfiles.Parse(files)
	if err != nil {
		return nil, err
	}
	config.NextProtos = offeredProtocols
	if authorities != nil {
		config.ClientCAs = authorities
		config.ClientAuth = tls.VerifyClientCertIfGiven
		if c.TLSClientAuth == required {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
	}
	return config, nil
}
