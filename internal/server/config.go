package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/broker"
	front "github.com/tminus-mq/tminus/internal/front/remoting"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/policy"
)

// Config is everything that `tminus serve` can be told. [Config.Flags] documents it.
type Config struct {
	StoreConfig
	SecurityConfig
	ProtocolConfig
	policy.Policy

	Listen      string
	Upstream    []string
	BrokerPorts front.PortRange
	Advertise   front.Advertise
	Adopt       bool
	Namespace   compat.Namespace

	RerouteAfter time.Duration
	TestClock    bool
	Drain        time.Duration

	KeepUnconfirmed      time.Duration
	KeepUnconfirmedBytes int64

	Broker broker.Options // of the embedded one; the server fills in what it shares with it

	Admin      string // empty serves no HTTP
	AdminToken string

	LogLevel  slog.Level
	LogFormat string

	// The rest has no flag.
	Logger    *slog.Logger
	Intercept gateway.Interceptor
}

// DefaultConfig returns the defaults of the flags.
func DefaultConfig() Config {
	return Config{
		Listen:               "127.0.0.1:9876",
		BrokerPorts:          front.PortRange{First: 19911, Last: 20310},
		SecurityConfig:       defaultSecurityConfig(),
		ProtocolConfig:       ProtocolConfig{HTTPInvisible: 5 * time.Minute},
		StoreConfig:          defaultStoreConfig(),
		Policy:               policy.Policy{Mode: policy.ModeExact, MaxDelay: policy.DefaultMaxDelay},
		RerouteAfter:         30 * time.Second,
		KeepUnconfirmed:      time.Hour,
		KeepUnconfirmedBytes: 256 << 20,
		Admin:                "127.0.0.1:9880",
		LogFormat:            "text",
		Broker: broker.Options{
			AutoCreate: true, MaxTopics: broker.DefaultMaxTopics, RetainFor: broker.DefaultRetainFor,
			RetainBytes: broker.DefaultRetainBytes, TransactionCheckInterval: broker.DefaultTransactionCheckInterval,
		},
	}
}

// Validate checks the settings that depend on one another.
func (c *Config) Validate() error {
	switch {
	case c.Advertise.Port != 0 && !c.embedded():
		return fmt.Errorf(
			"--advertise %s has a port, but each broker has its own from --broker-ports; give the host alone",
			c.Advertise)
	case c.TestClock && c.Mode != policy.ModeExact:
		return fmt.Errorf("--test-clock cannot move the broker's clock, which --delay-mode %s goes by; use exact",
			c.Mode)
	case c.HistoryBytes != 0 && c.HistoryBytes < minHistoryBytes:
		return fmt.Errorf("--history-bytes is %d, and must be 1MiB or more; to keep none, give --history 0",
			c.HistoryBytes)
	case c.Admin != "" && c.AdminToken == "" && !isLoopback(c.Admin):
		return fmt.Errorf("--admin %s can be reached from other machines; set --admin-token, or listen on 127.0.0.1",
			c.Admin)
	}
	return cmp.Or(c.validateRedis(), c.validateSecurity(), c.validateProtocols())
}

func (c *Config) embedded() bool { return len(c.Upstream) == 0 }

func isLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

func parseListenAddr(s string) (string, error) {
	_, port, err := net.SplitHostPort(s)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return "",
			fmt.Errorf("%.80q is not an address to listen on; "+
				"write host:port, like 127.0.0.1:9876, or 0.0.0.0:9876 for every interface", s)
	}
	return s, nil
}
