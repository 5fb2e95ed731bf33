package main

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/integration/tminustest"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/server"
)

// startGuarded starts a server that takes only TLS, and only the account shop, within one instance.
func startGuarded(t *testing.T) *server.Server {
	t.Helper()
	const accounts = `accounts:
  - accessKey: shop
    secretKey: hunter2
    topicPerms: [MQ_INST_1_a%orders=PUB|SUB]
    groupPerms: [MQ_INST_1_a%billing=SUB]
`
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	pair := web.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	identity := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)

	cfg, dir := server.DefaultConfig(), t.TempDir()
	cfg.Listen, cfg.Admin, cfg.DataDir, cfg.MinFree, cfg.Logger = "127.0.0.1:0", "", dir, 1,
		slog.New(slog.DiscardHandler)
	cfg.ACL, cfg.TLSCert, cfg.TLSMode = filepath.Join(dir, "plain_acl.yml"), filepath.Join(dir,
		"identity.pem"), "enforcing"
	cfg.TLSKey = cfg.TLSCert
	if err := errors.Join(os.WriteFile(cfg.ACL, []byte(accounts), 0o600),
		os.WriteFile(cfg.TLSCert, identity, 0o600)); err != nil {
		t.Fatal(err)
	}
	s, err := server.Start(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestSendAndConsumeWithAnAccountOverTLS(t *testing.T) {
	t.Parallel()
	s := startGuarded(t)
	try := func(args string) outcome {
		t.Helper()
		o := tminus(t, "",
			append(strings.Fields(args), "--namesrv", s.Addr(), "--topic", "orders", "--namespace", "MQ_INST_1_a")...)
		if strings.Contains(o.stdout+o.stderr, "hunter") {
			t.Errorf("a secret is in %+v", o)
		}
		return o
	}
	const (
		overTLS = " --tls --tls-insecure"
		right   = overTLS + " --access-key shop --secret-key hunter2"
		wrong   = overTLS + " --access-key shop --secret-key hunter3"
		consume = "consume --count 1 --timeout 30s --from-start --group "
	)
	try("send --delay 50ms paid"+right).expect(t, 0, "to MQ_INST_1_a%orders, due")
	try("send x").expect(t, exitFailed, "does not answer")
	try("send x"+overTLS).expect(t, exitFailed, "no access key")
	try("send x"+wrong).expect(t, exitFailed, "signature is wrong")

	try(consume+"billing"+overTLS).expect(t, exitFailed, "no access key")
	try(consume+"billing"+wrong).expect(t, exitFailed, "signature is wrong")
	try(consume+"others"+right).expect(t, exitFailed, `no SUB permission on group "MQ_INST_1_a%others"`)
	try(consume+"billing"+right).expect(t, 0, " late ", "  paid\n")
}

func TestARouteThatFailsIsNotCalledAMissingTopic(t *testing.T) {
	t.Parallel()
	behind := tminustest.Start(t)
	tminus(t, "", "send", "--namesrv", behind.Addr(), "--topic", "orders", "x").expect(t, 0)

	cfg := server.DefaultConfig()
	cfg.Listen, cfg.Admin, cfg.DataDir, cfg.MinFree, cfg.Logger = "127.0.0.1:0", "", t.TempDir(), 1,
		slog.New(slog.DiscardHandler)
	cfg.Upstream = []string{behind.Addr()}
	_, taken, _ := strings.Cut(behind.Addr(), ":")
	var err error
	if cfg.BrokerPorts, err = front.ParsePortRange(taken); err != nil {
		t.Fatal(err)
	}
	s, err := server.Start(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	for _, args := range []string{
		"send x --topic orders", "send x --topic new", "consume --topic orders --timeout 20s",
	} {
		tminus(t, "", append(strings.Fields(args), "--namesrv", s.Addr())...).expect(t, exitFailed, "gives no route",
			taken)
	}
}
