//go:build integration

package integration_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func certificateFlags(id rig.Identity, more ...string) []string {
	return append([]string{"--tls-cert", id.Cert, "--tls-key", id.Key}, more...)
}

// startTLSOnly starts a tminus that closes plain connections, so that whatever works has used TLS.
func (to target) startTLSOnly(t *testing.T, flags ...string) *rig.Tminus {
	t.Helper()
	tminus := to.start(t, append(certificateFlags(rig.Trusted, "--tls-mode", "enforcing"), flags...)...)
	tminus.Endpoint.AdministerOver(rig.Trusted.ClientConfig(t, &rig.Trusted))
	return tminus
}

func speaksTLS(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	sendsInEveryMode(t, e, lib.OverTLS())
}

// answers reports whether the server replies. It fails the test if the server neither does that nor hangs up.
func answers(t *testing.T, conn *rig.Conn) bool {
	t.Helper()
	_, err := conn.Try(codec.NewRequest(codec.GetClusterInfo), rig.Patience)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection is left open and unanswered")
	}
	return err == nil
}

func enforcesTLS(t *testing.T) {
	for _, to := range []target{embeddedTarget, target(rig.V497)} {
		e := to.startTLSOnly(t).Endpoint
		for _, lib := range []*rig.Library{rig.Java497, rig.Go} {
			inParallel(t, string(to)+"/"+lib.Name, func(t *testing.T) { speaksTLS(t, e, lib) })
		}
		inParallel(t, string(to)+"/check-backs", func(t *testing.T) {
			settlesTransactions(t, e, rig.Java497.OverTLS())
		})
		inParallel(t, string(to)+"/plain is closed", func(t *testing.T) {
			cluster, err := e.ClusterInfo()
			must(t, err)
			for _, addr := range []string{string(e), cluster.Brokers[0].Addrs[codec.MasterID]} {
				if answers(t, rig.Dial(t, addr)) {
					t.Errorf("%s answers a plain connection", addr)
				}
			}
		})
	}
}

func sharesPortsBetweenTLSAndPlain(t *testing.T) {
	e := target(rig.V497).start(t, certificateFlags(rig.Trusted)...).Endpoint
	for name, pair := range map[string]*rig.Library{
		"TLS to plain": rig.Java497.OverTLS().To(rig.Go),
		"plain to TLS": rig.ONS180.To(rig.Go.OverTLS()),
	} {
		inParallel(t, name, func(t *testing.T) { sendsSynchronously(t, e, pair) })
	}
}

func checksClientCertificates(t *testing.T) {
	for auth, anonymous := range map[string]bool{"optional": true, "required": false} {
		inParallel(t, auth, func(t *testing.T) {
			e := embeddedTarget.startTLSOnly(t, "--tls-client-ca", rig.Trusted.CA, "--tls-client-auth", auth).Endpoint
			if got := answers(t, rig.DialTLS(t, string(e), rig.Trusted.ClientConfig(t, nil))); got != anonymous {
				t.Errorf("a client without a certificate is answered: %t", got)
			}
			if answers(t, rig.DialTLS(t, string(e), rig.Trusted.ClientConfig(t, &rig.Stranger))) {
				t.Error("a client with another authority's certificate is answered")
			}
			sendsSynchronously(t, e, rig.Java497.OverTLS())
		})
	}
}

func TestCertificatesReload(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	served := rig.Identity{Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem")}
	install := func(id rig.Identity) {
		for from, to := range map[string]string{id.Cert: served.Cert, id.Key: served.Key} {
			pem, err := os.ReadFile(from)
			must(t, errors.Join(err, os.WriteFile(to, pem, 0o600)))
		}
	}
	install(rig.Trusted)
	addr := string(rig.StartEmbedded(t, certificateFlags(served)...).Endpoint)
	old := rig.DialTLS(t, addr, rig.Trusted.ClientConfig(t, nil))
	if !answers(t, old) {
		t.Fatal("the first certificate is not served")
	}

	install(rig.Stranger)
	rig.Eventually(t, func() error {
		if !answers(t, rig.DialTLS(t, addr, rig.Stranger.ClientConfig(t, nil))) {
			time.Sleep(250 * time.Millisecond)
			return errors.New("the new certificate is not served")
		}
		return nil
	})
	if !answers(t, old) {
		t.Error("the change closed an open connection")
	}
}

// warmUpTLS makes a cluster's first handshakes, which can take a JVM longer than anyone waits for a route.
func warmUpTLS(t *testing.T, cluster *rig.Cluster) {
	t.Helper()
	for _, addr := range []string{cluster.NameServers[0].Addr, cluster.Brokers[0].Addr} {
		for range 3 {
			rig.DialTLS(t, addr, rig.Trusted.ClientConfig(t, &rig.Trusted)).Call(t,
				codec.NewRequest(codec.GetClusterInfo))
		}
	}
}

func speaksTLSUpstream(t *testing.T) {
	cluster := rig.StartCluster(t, rig.V497, 1, rig.BrokerConfig{Name: "broker-a", TLSOnly: true})
	if answers(t, rig.Dial(t, cluster.Brokers[0].Addr)) {
		t.Fatal("the broker answers plain connections, so nothing here would prove TLS")
	}
	warmUpTLS(t, cluster)

	for name, flags := range map[string][]string{
		"verified, with a client certificate": {
			"--upstream-ca", rig.Trusted.CA, "--upstream-cert", rig.Trusted.Cert, "--upstream-key", rig.Trusted.Key,
		},
		"unverified": {
			"--upstream-tls-insecure", "--upstream-cert", rig.Trusted.Cert, "--upstream-key", rig.Trusted.Key,
		},
	} {
		inParallel(t, name, func(t *testing.T) {
			e := cluster.Proxy(t, append(flags, "--upstream-tls")...).Endpoint
			e.BrokerAddr(t, "broker-a", codec.MasterID)
			sendsSynchronously(t, e, rig.ONS180)
		})
	}
	for name, flags := range map[string][]string{
		"the system's authorities": nil,
		"another authority":        {"--upstream-ca", rig.Stranger.CA},
	} {
		inParallel(t, name, func(t *testing.T) {
			e := cluster.Proxy(t, append(flags, "--upstream-tls")...).Endpoint
			rig.Eventually(t, func() error {
				_, err := e.ClusterInfo()
				if err == nil {
					t.Fatal("an answer came from a name server that cannot be verified")
				}
				if strings.Contains(err.Error(), "failed to verify certificate") {
					return nil
				}
				return err
			})
		})
	}
	inParallel(t, "no client certificate", func(t *testing.T) {
		e := cluster.Proxy(t, "--upstream-tls", "--upstream-ca", rig.Trusted.CA).Endpoint
		conn := rig.Dial(t, e.BrokerAddr(t, "broker-a", codec.MasterID))
		if reply, err := conn.Try(rig.NewSend(unknownTopic().Name, 0, "order").Command(),
			5*time.Second); err == nil && reply.Code == codec.Success {
			t.Error("the broker took a send without the certificate that it demands")
		}
	})
}
