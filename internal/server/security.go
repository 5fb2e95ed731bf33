package server

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/remoting"
)

const (
	enforcing = "enforcing"
	required  = "required"
	// minFrame leaves room for the largest header of a send.
	minFrame = 64 << 10
)

// SecurityConfig is who may connect, how, and how much they may use.
type SecurityConfig struct {
	ACL string

	TLSCert, TLSKey, TLSClientCA string
	TLSMode, TLSClientAuth       string

	UpstreamTLS, UpstreamTLSInsecure      bool
	UpstreamCA, UpstreamCert, UpstreamKey string
	UpstreamServerName                    string

	MaxFrame int64
	Limits   remoting.Options
}

func defaultSecurityConfig() SecurityConfig {
	limits := remoting.Options{}.WithDefaults()
	limits.Loops = 0 // it depends on GOMAXPROCS, which the command may yet raise
	return SecurityConfig{
		TLSMode: "permissive", TLSClientAuth: required, MaxFrame: int64(limits.MaxFrame), Limits: limits,
	}
}

func (c *Config) securityFlags(fs *pflag.FlagSet) {
	file := func(target *string, name, usage string) {
		fs.Var(flagvalue.NonEmpty(target), name, usage)
	}
	file(&c.ACL, "acl", "a `file` of accounts, in the format of Apache's plain_acl.yml, that guards every request")

	file(&c.TLSCert, "tls-cert", "a PEM `file` with the certificate that clients see; TLS shares the plain ports")
	file(&c.TLSKey, "tls-key", "a PEM `file` with its private key")
	fs.Var(flagvalue.OneOf(&c.TLSMode, "permissive", enforcing), "tls-mode",
		"the `mode`: permissive also serves plain connections, enforcing does not")
	file(&c.TLSClientCA, "tls-client-ca", "a PEM `file` with the authorities that sign clients' certificates")
	fs.Var(flagvalue.OneOf(&c.TLSClientAuth, "optional", required), "tls-client-auth",
		"the `rule` with --tls-client-ca: a TLS client's certificate is optional or required")

	flagvalue.Bool(fs, &c.UpstreamTLS, "upstream-tls",
		"use TLS to the name servers and brokers, and verify their certificates")
	file(&c.UpstreamCA, "upstream-tls-ca", "a PEM `file` with the authorities that sign those (default: the system's)")
	fs.StringVar(&c.UpstreamServerName, "upstream-tls-server-name", "",
		"the `name` that those must be for (default: each one's host or IP)")
	file(&c.UpstreamCert, "upstream-tls-cert", "a PEM `file` with tminus's own certificate, for an upstream that asks")
	file(&c.UpstreamKey, "upstream-tls-key", "a PEM `file` with its private key")
	flagvalue.Bool(fs, &c.UpstreamTLSInsecure, "upstream-tls-insecure", "do not verify the upstream's certificates")
	for _, name := range []string{"ca", "server-name", "cert", "key"} {
		flagvalue.Formerly(fs, "upstream-tls-"+name, "upstream-"+name)
	}

	fs.Var(flagvalue.Size(&c.MaxFrame), "max-frame", "the largest frame, in either direction")
	fs.Var(flagvalue.Count(&c.Limits.MaxConns), "max-connections", "the most client connections")
	fs.Var(flagvalue.Size(&c.Limits.ConnBytes), "max-connection-bytes",
		"what one client may have in flight; from half of it, sends and pulls get SERVICE_NOT_AVAILABLE")
	fs.Var(flagvalue.Size(&c.Limits.TotalBytes), "max-total-bytes",
		"the same for all together; only those that hold much are affected")
	fs.Var(flagvalue.PositiveDuration(&c.Limits.FrameTimeout), "frame-timeout", "how long a frame may stay half sent")
	fs.Var(flagvalue.PositiveDuration(&c.Limits.IdleTimeout), "idle-timeout",
		"how long a connection may have no traffic")
}

func (c *Config) validateSecurity() error {
	size := func(n int64) string { return humanize.IBytes(uint64(n)) }
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together; give both, even if they are one file")
	case (c.UpstreamCert == "") != (c.UpstreamKey == ""):
		return errors.New(
			"--upstream-tls-cert and --upstream-tls-key go together; give both, even if they are one file")
	case c.TLSCert == "" && (c.TLSMode == enforcing || c.TLSClientCA != ""):
		return errors.New("--tls-mode enforcing and --tls-client-ca need a certificate; give --tls-cert and --tls-key")
	case !c.UpstreamTLS && (c.UpstreamCA+c.UpstreamCert+c.UpstreamServerName != "" || c.UpstreamTLSInsecure):
		return errors.New("there are settings for TLS to the upstream, but it is off; add --upstream-tls")
	case c.UpstreamTLS && c.embedded():
		return errors.New("--upstream-tls is for a cluster on the network; name one with --upstream")
	case c.MaxFrame < minFrame || c.MaxFrame > codec.MaxFrameSize:
		return fmt.Errorf("--max-frame is %s, and must be from %s to %s, the most that RocketMQ takes",
			size(c.MaxFrame), size(minFrame), size(codec.MaxFrameSize))
	}
	return nil
}

func (s *Server) warnOfRisks() {
	c := &s.cfg
	if c.ACL == "" && !isLoopback(s.Addr()) {
		c.Logger.Warn("other machines can connect, and tminus checks no accounts; see --acl", "listen", s.Addr())
	}
	if c.TLSClientCA != "" && c.TLSClientAuth == required && c.TLSMode != enforcing {
		c.Logger.Warn(
			"client certificates are required of TLS connections only; add --tls-mode enforcing to refuse plain ones")
	}
	if budget := min(c.Limits.ConnBytes, c.Limits.TotalBytes); budget < c.MaxFrame {
		c.Logger.Warn("a frame that is larger than the byte budget will close its connection; "+
			"raise the budget, or lower --max-frame", "budget", budget)
	}
}

func (s *Server) limits() remoting.Options {
	opts := s.cfg.Limits
	opts.MaxFrame = int(s.cfg.MaxFrame)
	opts.TLS = s.secrets.clientTLS
	opts.RequireTLS = s.cfg.TLSMode == enforcing
	return s.shareDescriptors(opts)
}
