package upstream

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	// maxSigners bounds the accounts that are tried on a broker that knows none of them.
	maxSigners = 5
	// settingsTries is how often a broker is asked before an error of its own counts as its answer.
	settingsTries = 3
	// currentFor is less than any restart of a broker takes.
	currentFor = time.Second
)

// reading is a broker's settings, and the connection that they came by. That is nil if they were loaded from the store.
type reading struct {
	compat.Settings
	conn *client.Conn
}

// Settings returns a broker's settings. It fails only if the broker has never answered.
func (c *Cluster) Settings(ctx context.Context, broker string) (compat.Settings, error) {
	maxAge := freshFor
	if last, _ := c.settings.peek(broker); !c.isFromMaster(broker, last) {
		maxAge = client.RedialPause
	}
	read, err := c.settings.get(ctx, broker, maxAge, c.settingsLoader(broker))
	return read.Settings, err
}

// CurrentSettings is [Cluster.Settings] for a message that the broker is to hold. Unless its
// master has told them within the last second, they trust it with nothing.
func (c *Cluster) CurrentSettings(ctx context.Context, broker string) compat.Settings {
	read, ok := c.settings.recent(ctx, broker, currentFor, brokerWait, c.settingsLoader(broker))
	if !ok || !c.isFromMaster(broker, read) {
		return inDoubt(read.Settings)
	}
	return read.Settings
}

// KnownSettings is [Cluster.Settings] for an event loop: what is known now, or zero.
func (c *Cluster) KnownSettings(broker string) compat.Settings {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.known.Settings[broker]
}

// isFromMaster reports whether settings were read from the node that is the broker's master
// now, and since it last started.
func (c *Cluster) isFromMaster(broker string, read reading) bool {
	return read.conn != nil && read.conn.IsOpen() && read.conn.Addr == c.Addr(broker, codec.MasterID)
}

func (c *Cluster) settingsLoader(broker string) func(context.Context) (reading, error) {
	return func(ctx context.Context) (reading, error) {
		if c.Addr(broker, codec.MasterID) == "" { // a client was quicker than the first survey
			_, _, _ = c.listBrokers(ctx) // the call below reports a failure
		}
		addr := c.Addr(broker, codec.MasterID)
		s, err := c.readSettings(ctx, broker)
		if err != nil {
			return reading{}, err
		}
		return reading{Settings: c.learnSettings(broker, s), conn: c.ConnTo(addr)}, nil
	}
}

// signers returns no account, and then those to try if that is refused.
func (c *Cluster) signers() []compat.Credentials {
	signers := []compat.Credentials{{}}
	if c.cfg.Keys != nil {
		all := c.cfg.Keys().Signers()
		signers = append(signers, all[:min(len(all), maxSigners)]...)
	}
	return signers
}

// readSettings asks unsigned first: a refusal is how ACL shows. Any account may then ask.
func (c *Cluster) readSettings(ctx context.Context, broker string) (s compat.Settings, err error) {
	signers := c.signers()
	if known := c.KnownSettings(broker); known.ACL && known.Levels != nil && len(signers) > 1 {
		// A broker logs each unsigned request, so it gets none while it says itself that ACL is on.
		reply, err := c.askForSettings(ctx, Target{Broker: broker, Signer: signers[1]})
		if err != nil {
			return s, err
		}
		s = compat.ParseSettings(reply)
		if s.ACL && reply.Code == codec.Success {
			return s, nil
		}
	}
	for _, signer := range signers {
		reply, err := c.askForSettings(ctx, Target{Broker: broker, Signer: signer})
		if err != nil {
			return s, err
		}
		s = compat.ParseSettings(reply)
		s.ACL = s.ACL || signer.AccessKey != ""
		if !compat.IsACLRefusal(reply) {
			break
		}
	}
	if s.Proxy && !s.ACL {
		// The proxy checks signatures only on the requests that it knows.
		reply, err := c.askAs(ctx, Target{Broker: broker}, wire.AboutTopic(codec.GetRoute, compat.TemplateTopic))
		if err != nil {
			return s, err
		}
		s.ACL = compat.IsACLRefusal(reply)
	}
	return s, nil
}

func (c *Cluster) askForSettings(ctx context.Context, to Target) (reply *codec.Command, err error) {
	for range settingsTries {
		reply, err = c.askAs(ctx, to, codec.NewRequest(codec.GetBrokerConfig))
		if err != nil || reply.Code != codec.SystemError || compat.IsACLRefusal(reply) {
			break
		}
	}
	return reply, err
}

// prefetchSettings has them ready, so that a broker that dies before its first delayed send can still be held for.
func (c *Cluster) prefetchSettings(broker string) {
	c.spawn(func(ctx context.Context) { _, _ = c.Settings(ctx, broker) }) // whoever needs them gets the error
}

// learnSettings adds an answer to what is known of a broker, and returns the result.
func (c *Cluster) learnSettings(broker string, told compat.Settings) compat.Settings {
	c.mu.Lock()
	old, met := c.known.Settings[broker]
	s := mergeSettings(old, told)
	c.known.Settings[broker] = s
	c.mu.Unlock()
	if met && reflect.DeepEqual(old, s) {
		return s
	}

	c.noteChange()
	log := c.cfg.Logger.With("broker", broker, "levels", s.Levels.String(), "timer", s.TimerLimit > 0, "acl", s.ACL)
	switch {
	case s.Levels == nil:
		log.Warn("a broker does not tell its settings; without --levels, RocketMQ's default table is assumed")
	case told.Levels == nil:
		log.Warn("a broker no longer tells its settings; the last ones stand, and tminus holds every delayed message")
	case s.LevelsInDoubt:
		log.Warn("a broker's settings may not be in force, as they were updated while it ran or are a slave's; " +
			"tminus holds every delayed message until its master restarts")
	default:
		log.Info("read a broker's settings")
	}
	return s
}

// mergeSettings never replaces what is known by what is not.
func mergeSettings(old, told compat.Settings) compat.Settings {
	if told.Levels != nil && !told.LevelsInDoubt {
		return told
	}
	s := told
	if told.Levels == nil && old.Levels != nil {
		s = inDoubt(old)
	} else if told.Levels != nil && old.Levels != nil {
		s.Levels = longerOf(old.Levels, told.Levels)
	}
	s.Version = cmp.Or(told.Version, old.Version)
	// A broker sets up ACL when it starts. Apache's proxy has just been tried with an unsigned request.
	s.ACL = told.ACL || old.ACL && !told.Proxy
	s.Proxy = told.Proxy || old.Proxy && told.Levels == nil
	return s
}

func inDoubt(s compat.Settings) compat.Settings {
	s.LevelsInDoubt = true
	s.TimerLimit = 0
	return s
}

// longerOf returns a table by which no level is early, whichever of two a producer means.
func longerOf(a, b delay.Levels) delay.Levels {
	longer := make(delay.Levels, max(len(a), len(b)))
	for i := range longer {
		longer[i] = max(a.Duration(i+1), b.Duration(i+1))
	}
	return longer
}
