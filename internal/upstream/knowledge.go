package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
)

const knowledgeKey = "upstream"

// knowledge is what is stored of the cluster, routes apart.
type knowledge struct {
	NameServers []string `json:"name_servers"`
	// Epoch counts changes of cluster. It voids the routes remembered before one.
	Epoch int64 `json:"epoch"`
	// Addrs keeps a broker after the name servers have dropped it: it may come back.
	Addrs    map[string]map[int64]string `json:"addrs"`
	Settings map[string]compat.Settings  `json:"settings"`
	// Proxy says that the upstream is Apache's proxy, which gives its own address for every broker.
	Proxy bool `json:"proxy,omitempty"`
}

func (c *Cluster) load(ctx context.Context) error {
	err := delay.Update(ctx, c.cfg.Meta, knowledgeKey, func(old []byte) ([]byte, error) {
		var was knowledge
		if old != nil {
			if err := json.Unmarshal(old, &was); err != nil {
				return nil, fmt.Errorf("read what is stored of the upstream: %w", err)
			}
		}
		c.known = knowledge{
			NameServers: c.cfg.NameServers, Epoch: was.Epoch, Addrs: map[string]map[int64]string{},
			Settings: map[string]compat.Settings{},
		}
		switch {
		case slices.ContainsFunc(was.NameServers, func(addr string) bool {
			return slices.Contains(c.cfg.NameServers, addr)
		}):
			maps.Copy(c.known.Addrs, was.Addrs)
			maps.Copy(c.known.Settings, was.Settings)
			c.known.Proxy = was.Proxy
		case old != nil && c.cfg.Held > 0 && !c.cfg.Adopt:
			return nil, fmt.Errorf(
				"%d message(s) are held for upstream %s, and this is %s; "+
					"start with the old one, or pass --adopt to release them into this one",
				c.cfg.Held, client.FormatAddrs(was.NameServers), client.FormatAddrs(c.cfg.NameServers))
		case old != nil && c.cfg.Shared && !c.cfg.Adopt:
			return nil, fmt.Errorf(
				"this schedule belongs to upstream %s, and this is %s; "+
					"give another deployment its own --name, or stop every replica and pass --adopt",
				client.FormatAddrs(was.NameServers), client.FormatAddrs(c.cfg.NameServers))
		default:
			c.known.Epoch++
		}
		return json.Marshal(c.known)
	})
	for broker, s := range c.known.Settings {
		c.settings.seed(broker, reading{Settings: s})
	}
	return err
}

// saveChanges stores the knowledge when it changes, and once more at the end.
func (c *Cluster) saveChanges(ctx context.Context) {
	for last := false; !last; {
		select {
		case <-c.changed:
		case <-ctx.Done():
			last = true
		}
		saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), loadTimeout)
		if err := delay.Update(saving, c.cfg.Meta, knowledgeKey, func([]byte) ([]byte, error) {
			c.mu.RLock()
			defer c.mu.RUnlock()
			return json.Marshal(c.known)
		}); err != nil {
			c.cfg.Logger.Warn("cannot store the brokers' addresses", "error", err)
		}
		cancel()
	}
}

func (c *Cluster) noteChange() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// Addr returns where a broker was last known to be, or "". It does not wait.
func (c *Cluster) Addr(broker string, id int64) string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.known.Addrs[broker][id]
}

// BrokerAt is the reverse of [Cluster.Addr].
func (c *Cluster) BrokerAt(addr string) (broker string, id int64, ok bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for broker, addrs := range c.known.Addrs {
		for id, at := range addrs {
			if at == addr {
				return broker, id, true
			}
		}
	}
	return "", 0, false
}

func (c *Cluster) learnProxy(proxy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known.Proxy != proxy {
		c.known.Proxy = proxy
		c.noteChange()
	}
}

func (c *Cluster) learnAddrs(brokers []codec.Broker) {
	for _, b := range brokers {
		for id, addr := range b.Addrs {
			if c.Addr(b.Name, id) == addr {
				continue
			}
			c.moveBroker(b.Name, id, addr, brokers)
			c.cfg.Logger.Info("found a broker", "broker", b.Name, "id", id, "addr", addr)
			c.noteChange()
			if id == codec.MasterID {
				c.prefetchSettings(b.Name)
			}
		}
	}
}

func (c *Cluster) moveBroker(name string, id int64, addr string, current []codec.Broker) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A dead broker's address may be given to another, whose offsets mean something else.
	for other, addrs := range c.known.Addrs {
		if !c.known.Proxy && !slices.ContainsFunc(current, func(b codec.Broker) bool { return b.Name == other }) {
			maps.DeleteFunc(addrs, func(_ int64, at string) bool { return at == addr })
		}
	}
	if c.known.Addrs[name] == nil {
		c.known.Addrs[name] = map[int64]string{}
	}
	c.known.Addrs[name][id] = addr
}
