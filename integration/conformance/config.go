package conformance

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

// DefaultPatience is the [Config.Patience] that zero stands for.
const DefaultPatience = 10 * time.Second

// Config names an endpoint, and what to run against it. Only NameServers is required.
type Config struct {
	// NameServers are host:port.
	NameServers []string
	// GRPC runs the scenarios of RocketMQ 5's gRPC clients, in place of those of remoting. NameServers is then
	// one address: tminus, or the gRPC port of Apache's proxy.
	GRPC bool
	// Credentials sign every request. The zero value signs none.
	Credentials compat.Credentials
	// Namespace is an ONS instance id, which goes in front of topics and groups.
	Namespace string
	// TLS is nil for plain connections.
	TLS *tls.Config

	// Topic and Group name existing ones, for an endpoint that creates none. Nothing else
	// should use them: a run writes to the topic, and moves the group's offsets. It
	// refuses a topic with others' messages or consumers, and a group with a consumer.
	Topic, Group string

	// Pattern selects by [Scenario.String]; empty selects all. It is a regular expression,
	// in which case does not count, a comma means "or" and a bare * means anything.
	Pattern string
	// Slow also runs the scenarios that wait for a broker's slow timer.
	Slow bool
	// Levels is the endpoint's table of DELAY levels. It defaults to what each broker
	// tells, or else to RocketMQ's own.
	Levels delay.Levels
	// Patience is how long to wait for what should have happened, before that is a failure.
	// A reply and a plain message get at least [DefaultPatience].
	Patience time.Duration

	// Progress, if set, is called as each scenario ends, one call at a time.
	Progress func(done, total int)
}

// Validate returns the error that [Run] would, before it dials anything.
func (c Config) Validate() error {
	if len(c.NameServers) == 0 {
		return errors.New("no name server is named; give one as host:port, like 10.0.0.1:9876")
	}
	for _, addr := range c.NameServers {
		if _, _, err := net.SplitHostPort(addr); err != nil {
			return fmt.Errorf("%.80q is not a name server's address; write host:port, like 10.0.0.1:9876", addr)
		}
	}
	if count := len(c.NameServers); c.GRPC && count > 1 {
		return fmt.Errorf("there are %d addresses, and gRPC takes one; name one proxy, or its load balancer", count)
	}
	if c.Patience < 0 {
		return fmt.Errorf("the patience is %s; give a positive duration, or 0 for %s", c.Patience, DefaultPatience)
	}
	if c.Topic != "" {
		if err := compat.CheckName(c.qualified(c.Topic)); err != nil {
			return err
		}
	}
	if c.Group != "" && compat.CheckName(compat.RetryPrefix+c.qualified(c.Group)) != nil {
		return fmt.Errorf(
			"%.130q is not a group name; use 1 to 120 ASCII letters, digits and %%|_-, the namespace included", c.Group)
	}
	selected, err := c.Scenarios()
	if err == nil && !c.Slow && !slices.ContainsFunc(selected, func(s Scenario) bool { return !s.Slow }) {
		return fmt.Errorf("%.80q matches only slow scenarios, so none would run; add --slow", c.Pattern)
	}
	return err
}

// qualified returns a topic's or a group's name as it travels.
func (c Config) qualified(name string) string {
	if c.Namespace == "" || strings.HasPrefix(name, c.Namespace+"%") {
		return name
	}
	return c.Namespace + "%" + name
}
