//go:build integration

package rig

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Identity is the PEM files of a certificate for 127.0.0.1, good for a
// server or a client, and of the authority that issued it.
type Identity struct{ CA, Cert, Key string }

// Two identities with different authorities, made for each run. Apache's
// servers and the Java clients have the first.
var (
	Trusted  Identity
	Stranger Identity
)

// issue uses RSA and PKCS #8, which the oldest clients' Netty can read.
func (id *Identity) issue(name string) error {
	dir := dataPath(name)
	*id = Identity{filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
	caKey, caErr := rsa.GenerateKey(rand.Reader, 2048)
	key, keyErr := rsa.GenerateKey(rand.Reader, 2048)
	if err := errors.Join(caErr, keyErr, os.MkdirAll(dir, 0o750)); err != nil {
		return err
	}

	from, until := time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: name + " authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: from, NotAfter: until,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, authority, authority, &caKey.PublicKey, caKey)
	certDER, certErr := x509.CreateCertificate(rand.Reader, leaf, authority, &key.PublicKey, caKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	write := func(path, kind string, der []byte) error {
		return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
	}
	return errors.Join(caErr, certErr, keyErr,
		write(id.CA, "CERTIFICATE", caDER), write(id.Cert, "CERTIFICATE", certDER),
		write(id.Key, "PRIVATE KEY", keyDER))
}

// ClientConfig trusts the identity's authority. If shown is not nil, the client
// shows that certificate, whichever authorities the server asks for.
func (id Identity) ClientConfig(t testing.TB, shown *Identity) *tls.Config {
	t.Helper()
	ca, err := os.ReadFile(id.CA)
	must(t, err)
	cfg := &tls.Config{ServerName: "127.0.0.1", RootCAs: x509.NewCertPool()}
	cfg.RootCAs.AppendCertsFromPEM(ca)
	if shown != nil {
		cert, err := tls.LoadX509KeyPair(shown.Cert, shown.Key)
		must(t, err)
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }
	}
	return cfg
}

// DialTLS is [Dial] over TLS. The handshake is part of the first request.
func DialTLS(t testing.TB, addr string, cfg *tls.Config) *Conn {
	t.Helper()
	c := Dial(t, addr)
	c.secure(cfg)
	return c
}

func (c *Conn) secure(cfg *tls.Config) {
	c.conn = tls.Client(c.conn, cfg)
	c.in.Reset(c.conn)
}
