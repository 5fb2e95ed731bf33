package server

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/policy"
)

const configFlag = "config"

// Flags binds c to fs. After parsing, call [Load].
func (c *Config) Flags(fs *pflag.FlagSet) {
	fs.SortFlags = false
	fs.String(configFlag, "", "a YAML `file` whose keys are these flags")

	fs.Var(flagvalue.New(&c.Listen, parseListenAddr, flagvalue.Text), "listen",
		"the `address` that clients of every protocol are given; port 0 picks a free one")
	c.protocolFlags(fs)
	fs.Var(flagvalue.New(&c.Upstream, client.ParseAddrs, client.FormatAddrs), "upstream",
		"the cluster's name servers, as `host:port;host:port` (default: an embedded broker)")
	fs.Var(flagvalue.New(&c.BrokerPorts, front.ParsePortRange, front.PortRange.String), "broker-ports",
		"the `range` of ports that stand for the upstream's brokers, four apart; 0 picks free ones")
	fs.Var(flagvalue.New(&c.Advertise, front.ParseAdvertise, front.Advertise.String), "advertise",
		"the `host` that routes name, or host:port when embedded (default: the address on which the client arrived)")
	fs.Var(flagvalue.Duration(&c.Drain), "drain",
		"how long to go on serving after SIGTERM, but not as a name server, while clients move to another replica")
	c.storeFlags(fs)
	flagvalue.Bool(fs, &c.Adopt, "adopt",
		"release held messages into an upstream other than the one they were accepted for")

	fs.Var(flagvalue.New(&c.Mode, policy.ParseMode, flagvalue.Text), "delay-mode",
		"the `mode`, or who holds delayed messages: "+
			"exact (tminus), level (the broker's levels) or timer (a 5.x broker's timer)")
	fs.Var(flagvalue.New(&c.Levels, delay.ParseLevels, delay.Levels.String), "levels",
		"the level `table`, like \"1s 5s 1m\" (default: the broker's own)")
	fs.Var(flagvalue.PositiveDuration(&c.MaxDelay), "max-delay", "the longest delay that is accepted")
	fs.Var(flagvalue.Duration(&c.RerouteAfter), "reroute-after",
		"how long a broker may be down before its due messages without a sharding key go to another; 0 is never")
	fs.Var(flagvalue.Duration(&c.KeepUnconfirmed), "keep-unconfirmed",
		"how long to keep a copy of a release that its broker has not flushed or replicated; 0 keeps none")
	fs.Var(flagvalue.Size(&c.KeepUnconfirmedBytes), "keep-unconfirmed-bytes",
		"how much such copies may take, for each replica")
	flagvalue.Bool(fs, &c.TestClock, "test-clock", "let POST /api/v1/clock/advance move time forward")

	fs.Var(flagvalue.New(&c.Namespace, compat.ParseNamespace, compat.Namespace.String), "namespace",
		"the `rule` for ONS instance prefixes on topics and groups: keep, strip or add=ID")
	c.securityFlags(fs)

	flagvalue.Bool(fs, &c.Broker.AutoCreate, "auto-create",
		"embedded: create a topic on its first send or route look-up")
	fs.Var(flagvalue.Count(&c.Broker.MaxTopics), "max-topics",
		"embedded: the most topics, not counting retry and dead-letter ones")
	fs.Var(flagvalue.PositiveDuration(&c.Broker.RetainFor), "retain-for",
		"embedded: how long a message stays in its topic, from its release")
	fs.Var(flagvalue.Size(&c.Broker.RetainBytes), "retain-bytes",
		"embedded: how much the topics keep in all; held messages do not count")
	fs.Var(flagvalue.PositiveDuration(&c.Broker.TransactionCheckInterval), "transaction-check-interval",
		"embedded: how often a producer is asked about an undecided transaction")

	fs.Var(flagvalue.New(&c.Admin, parseListenAddr, flagvalue.Text), "admin",
		"the HTTP `address` of the console, the API, /metrics, /healthz and /readyz")
	fs.Var(flagvalue.New(&c.AdminToken, parseToken, flagvalue.Unshown), "admin-token",
		"the `token` that guards the console and the API; required unless --admin is on loopback")
	fs.Var(flagvalue.New(&c.LogLevel, parseLogLevel, func(l slog.Level) string { return strings.ToLower(l.String()) }),
		"log-level",
		"the lowest `level` that is logged: debug, info, warn or error")
	fs.Var(flagvalue.OneOf(&c.LogFormat, "text", "json"), "log-format",
		"the `format` of the log on standard error: text or json")
}

// parseToken quotes nothing of a secret.
func parseToken(s string) (string, error) {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", errors.New("the token has a character that an HTTP header cannot carry; use printable ASCII")
	}
	return s, nil
}

func parseLogLevel(s string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(s)) != nil {
		err = fmt.Errorf("%.40q is not a log level; use debug, info, warn or error", s)
	}
	return level, err
}
