package upstream

import (
	"crypto/tls"

	"github.com/tminus-mq/tminus/compat"
)

// Endpoint is a cluster as a command reaches it, being its client.
type Endpoint struct {
	NameServers []string
	Credentials compat.Credentials
	// Namespace is an ONS instance id, which goes in front of topics and groups.
	Namespace string
	// TLS is nil for plain connections.
	TLS *tls.Config
}

// Dialer returns what connects to the endpoint's name servers and brokers.
func (e Endpoint) Dialer() Dialer {
	if e.TLS == nil {
		return DialTCP
	}
	return DialTLS(func() *tls.Config { return e.TLS })
}
