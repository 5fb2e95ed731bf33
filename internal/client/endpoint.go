package client

import (
	"crypto/tls"
	"strings"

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
	// Dial, if set, replaces both kinds of connection.
	Dial Dialer
}

// Dialer returns what connects to the endpoint's name servers and brokers.
func (e Endpoint) Dialer() Dialer {
	if e.Dial != nil {
		return e.Dial
	}
	if e.TLS == nil {
		return DialTCP
	}
	// A busy server would never finish a handshake that was begun again and again.
	return DialTLS(func() *tls.Config { return e.TLS }, ReplyTimeout)
}

// Bare returns a topic or a group without the endpoint's namespace.
func (e Endpoint) Bare(name string) string {
	if e.Namespace == "" {
		return name
	}
	kind, rest := compat.SplitName(name)
	return kind + strings.TrimPrefix(rest, e.Namespace+"%")
}

// Qualified returns a topic or a group as the endpoint's brokers know it.
func (e Endpoint) Qualified(name string) string {
	if e.Namespace == "" {
		return name
	}
	kind, rest := compat.SplitName(e.Bare(name))
	return kind + e.Namespace + "%" + rest
}
