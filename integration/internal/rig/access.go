//go:build integration

package rig

import (
	"crypto/tls"
	"sync"
)

// An access is how an [Endpoint]'s own methods get in. The zero value is plain and unsigned.
type access struct {
	signer Credentials
	tls    *tls.Config
}

// accesses maps an Endpoint to its access.
var accesses sync.Map

// AdministerAs makes the endpoint's own methods sign their requests from now on.
func (e Endpoint) AdministerAs(signer Credentials) { accesses.Store(e, access{signer, e.access().tls}) }

// AdministerOver makes the endpoint's own methods use TLS from now on.
func (e Endpoint) AdministerOver(cfg *tls.Config) { accesses.Store(e, access{e.access().signer, cfg}) }

func (e Endpoint) access() access {
	found, _ := accesses.Load(e)
	a, _ := found.(access)
	return a
}

// dial connects to one of the endpoint's name servers or brokers.
func (e Endpoint) dial(addr string) (*Conn, error) {
	c, err := dial(addr)
	if err != nil {
		return nil, err
	}
	a := e.access()
	if a.tls != nil {
		c.secure(a.tls)
	}
	return c.As(a.signer), nil
}
