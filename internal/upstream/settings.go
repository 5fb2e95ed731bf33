package upstream

import (
	"context"
	"fmt"
	"reflect"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

// maxSigners bounds the accounts that are tried on a broker that knows none of them.
const maxSigners = 5

// Settings returns a broker's settings. It fails only if the broker has never answered.
func (c *Cluster) Settings(ctx context.Context, broker string) (compat.Settings, error) {
	return c.settings.get(ctx, broker, freshFor, func(ctx context.Context) (compat.Settings, error) {
		if c.Addr(broker, codec.MasterID) == "" { // a client was quicker than the first survey
			_, _, _ = c.listBrokers(ctx) // the call below reports a failure
		}
		s, err := c.readSettings(ctx, broker)
		if err == nil {
			c.learnSettings(broker, s)
		}
		return s, err
	})
}

// KnownSettings is [Cluster.Settings] for an event loop: what is known now, or zero.
func (c *Cluster) KnownSettings(broker string) compat.Settings {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.known.Settings[broker]
}

// readSettings asks unsigned first: a refusal is how ACL shows. Any account may then ask.
func (c *Cluster) readSettings(ctx context.Context, broker string) (s compat.Settings, err error) {
	signers := []compat.Credentials{{}}
	if c.cfg.Keys != nil {
		all := c.cfg.Keys().Signers()
		signers = append(signers, all[:min(len(all), maxSigners)]...)
	}
	for _, signer := range signers {
		req := codec.NewRequest(codec.GetBrokerConfig)
		signer.Sign(req)
		reply, err := c.Call(ctx, broker, req)
		if err != nil {
			return s, err
		} else if compat.IsBusy(reply) {
			return s, fmt.Errorf("it answered %d", reply.Code)
		}
		s = compat.ParseSettings(reply)
		if s.ACL = s.ACL || signer.AccessKey != ""; !compat.IsACLRefusal(reply) {
			break
		}
	}
	return s, nil
}

// prefetchSettings has them ready, so that a broker that dies before its first delayed send can still be held for.
func (c *Cluster) prefetchSettings(broker string) {
	c.spawn(func(ctx context.Context) { _, _ = c.Settings(ctx, broker) }) // whoever needs them gets the error
}

func (c *Cluster) learnSettings(broker string, s compat.Settings) {
	c.mu.Lock()
	old, ok := c.known.Settings[broker]
	c.known.Settings[broker] = s
	c.mu.Unlock()
	if !ok || !reflect.DeepEqual(old, s) {
		c.noteChange()
		c.cfg.Logger.Info("read a broker's settings", "broker", broker, "levels", s.Levels.String(), "timer", s.TimerLimit > 0, "acl", s.ACL)
	}
}
