package server_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// identity is a self-signed certificate for 127.0.0.1, in one file with its key.
type identity struct {
	path  string
	pair  tls.Certificate
	trust *x509.CertPool
}

func newIdentity(t *testing.T) identity {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}, IsCA: true,
		BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	id := identity{path: filepath.Join(t.TempDir(), "identity.pem"), trust: x509.NewCertPool()}
	must(t, os.WriteFile(id.path, bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")), 0o600))
	id.pair, err = tls.X509KeyPair(text, text)
	must(t, err)
	id.trust.AppendCertsFromPEM(text)
	return id
}

// works reports whether a route look-up succeeds, in the clear if trust is nil.
func (f *fixture) works(trust *x509.CertPool, certificates ...tls.Certificate) bool {
	conn := f.dialRaw(f.Addr())
	if trust != nil {
		conn = tls.Client(conn, &tls.Config{RootCAs: trust, ServerName: "127.0.0.1", Certificates: certificates})
	}
	c := f.wrap(conn)
	defer c.Close()
	reply, err := c.Call(f.t.Context(), routeRequest("orders"))
	return err == nil && reply.Code == codec.Success
}

func TestTLSModes(t *testing.T) {
	f := prepare(t)
	own, client, stranger := newIdentity(t), newIdentity(t), newIdentity(t)
	f.cfg.TLSCert, f.cfg.TLSKey = own.path, own.path
	results := func() []bool {
		f.start()
		return []bool{
			f.works(nil), f.works(own.trust), f.works(own.trust, client.pair), f.works(own.trust, stranger.pair),
		}
	}
	equal(t, "permissive", results(), []bool{true, true, true, true})
	f.cfg.TLSMode, f.cfg.TLSClientCA, f.cfg.TLSClientAuth = "enforcing", client.path, "optional"
	equal(t, "enforcing, certificates optional", results(), []bool{false, true, true, false})
	f.cfg.TLSClientAuth = "required"
	equal(t, "certificates required", results(), []bool{false, false, true, false})
	contains(t, f.log.String(), "does not speak TLS")

	f.cfg.TLSKey = stranger.path
	f.expectRefusal("--tls-cert", "does not match")
}

func TestACertificateIsReloaded(t *testing.T) {
	f := prepare(t)
	old, renewed := newIdentity(t), newIdentity(t)
	f.cfg.TLSCert, f.cfg.TLSKey = old.path, old.path
	equal(t, "before", f.start().works(renewed.trust), false)
	must(t, os.Rename(renewed.path, old.path))
	eventually(t, "the new one is served", func() bool { return f.works(renewed.trust) })
}

// The upstream is a second tminus, with its embedded broker behind TLS.
func TestTheUpstreamIsVerified(t *testing.T) {
	f := prepare(t)
	own, theirs := newIdentity(t), newIdentity(t)
	behind := &fixture{t: t, cfg: f.cfg, log: f.log}
	behind.cfg.Upstream, behind.cfg.DataDir = nil, t.TempDir()
	behind.cfg.TLSCert, behind.cfg.TLSKey, behind.cfg.TLSClientCA, behind.cfg.TLSMode = theirs.path, theirs.path,
		own.path, "enforcing"
	defer behind.start().stop()

	f.cfg.Upstream, f.cfg.UpstreamTLS, f.cfg.UpstreamCert, f.cfg.UpstreamKey = []string{behind.Addr()}, true, own.path,
		own.path
	contains(t, f.start().dial(f.Addr()).expect(codec.ServiceNotAvailable, routeRequest("orders")).Remark,
		"certificate")

	f.cfg.UpstreamCA = theirs.path
	c := f.start().dialBroker()
	c.expect(codec.Success, order(string(make([]byte, 3<<20))).Command())
	c.expect(codec.Success, order("held", "DELAY", "5").Command())
	f.advance(2 * time.Minute)
	stored, err := behind.Broker.Messages("orders")
	must(t, err)
	equal(t, "stored", len(stored), 2)
	f.stop()
}
