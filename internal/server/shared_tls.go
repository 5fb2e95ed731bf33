package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"
)

const alpnHTTP2 = "h2"

// offeredProtocols puts HTTP/1.1 first. gRPC clients offer only the second, and ONS HTTP is served only over the first.
var offeredProtocols = []string{"http/1.1", alpnHTTP2}

// sharedTLS returns the settings of the address that all protocols share. Without a certificate, gRPC clients
// get a self-signed one: several use TLS by default, ons-client 2.x always does, and they verify nothing.
func (s *Server) sharedTLS() (*tls.Config, error) {
	if s.secrets.clientTLS != nil {
		return s.secrets.clientTLS, nil
	}
	certificate, err := selfSigned()
	if err != nil {
		return nil, fmt.Errorf("make a certificate for gRPC clients: %w", err)
	}
	forGRPC := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: offeredProtocols}
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if !slices.Contains(hello.SupportedProtos, alpnHTTP2) {
			return nil, errors.New("only gRPC clients get TLS without a certificate; give --tls-cert and --tls-key")
		}
		return forGRPC, nil
	}}, nil
}

func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "tminus"}, DNSNames: []string{"tminus"},
		NotBefore: now.AddDate(0, 0, -1), NotAfter: now.AddDate(10, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
