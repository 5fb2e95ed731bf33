package upstream

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/client"
)

const surveyPeriod = 3 * time.Second

// Config describes a [Cluster].
type Config struct {
	NameServers []string
	// Dial defaults to [client.DialTCP].
	Dial client.Dialer
	// Keys, if set, returns the accounts that tminus can sign for.
	Keys func() Keyring
	// Staging is from [policy.StagingTopic].
	Staging string
	// Meta is where the cluster is remembered.
	Meta delay.Meta
	// Held is the number of messages in the store. If there are any, name servers
	// that are all new are refused, unless Adopt is set.
	Held  int64
	Adopt bool
	// Shared makes that so even with none: replicas for the old cluster may be running,
	// and each would release the other's messages.
	Shared bool
	Logger *slog.Logger
}

// Keyring is a set of accounts.
type Keyring interface {
	Lookup(accessKey string) (compat.Credentials, bool)
	Signers() []compat.Credentials
}

// Cluster is safe for concurrent use.
type Cluster struct {
	cfg  Config
	pool *client.Pool
	// polls is for consumers, whose long and large replies must not hold up releases, and for check-backs.
	polls  *client.Pool
	names  *client.NameServers
	busy   sync.Map    // a broker's name to its busyAnswer
	silent atomic.Bool // no name server answers

	settings cache[string, reading]
	verdicts cache[verdictKey, verdict]
	staging  cache[string, verdict] // by broker
	fresh    cache[string, *Layout]
	filters  cache[filterKey, *codec.Command]
	readers  cache[readerKey, verdict]
	groups   cache[groupKey, map[string]Group]

	producers producers

	mu      sync.RWMutex
	known   knowledge
	routes  map[string]memory
	changed chan struct{} // known needs saving

	registered map[string]bool // the brokers that a survey has found; under mu

	life    context.Context //nolint:containedctx // the lifetime of background work
	end     context.CancelFunc
	spawnMu sync.Mutex
	workers sync.WaitGroup
}

// Open loads what is remembered of the cluster, and starts to follow it. It does
// not need the cluster to be up.
func Open(ctx context.Context, cfg Config) (*Cluster, error) {
	if cfg.Dial == nil {
		cfg.Dial = client.DialTCP
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	c := &Cluster{
		cfg: cfg, pool: client.NewPool(cfg.Dial), polls: client.NewPool(cfg.Dial),
		routes: map[string]memory{}, registered: map[string]bool{}, changed: make(chan struct{}, 1),
	}
	c.names = &client.NameServers{Addrs: cfg.NameServers, Call: c.pool.Call, Timeout: nameServerTimeout}
	if len(cfg.NameServers) == 1 {
		c.names.Timeout *= 2
	}
	c.names.Switched = func(from, to string) {
		cfg.Logger.Warn("failed over to another name server", "from", from, "to", to)
	}
	c.polls.Silence = PollTimeout
	c.polls.OnRequest = c.hearRequest
	c.producers = producers{groups: map[string]func(string, *codec.Command){}, changed: make(chan struct{}, 1)}
	c.filters.spawn = c.spawn
	c.readers.spawn = c.spawn
	c.groups.spawn = c.spawn
	c.settings.spawn = c.spawn
	c.verdicts.spawn = c.spawn
	c.fresh.spawn = c.spawn
	c.staging.spawn = c.spawn
	if err := c.load(ctx); err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.spawn(c.survey)
	c.spawn(c.saveChanges)
	c.spawn(c.announce)
	return c, nil
}

// Close must follow the last call.
func (c *Cluster) Close() {
	c.spawnMu.Lock()
	c.end()
	c.spawnMu.Unlock()
	c.workers.Wait()
	c.pool.Close()
	c.polls.Close()
}

func (c *Cluster) spawn(f func(context.Context)) bool {
	c.spawnMu.Lock()
	defer c.spawnMu.Unlock()
	if c.life.Err() != nil {
		return false
	}
	c.workers.Go(func() { f(c.life) })
	return true
}

// Dial opens a connection for a client's own use.
func (c *Cluster) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return c.cfg.Dial(ctx, addr)
}

// Signer returns what signs for an account now. It fails if there are accounts, and that is not among them.
func (c *Cluster) Signer(accessKey string) (compat.Credentials, bool) {
	if c.cfg.Keys == nil || accessKey == "" {
		return compat.Credentials{}, true
	}
	return c.cfg.Keys().Lookup(accessKey)
}

// survey follows brokers as they come, go and move, whether or not clients ask.
func (c *Cluster) survey(ctx context.Context) {
	complain := rate.Sometimes{Interval: time.Minute}
	announce := rate.Sometimes{First: 1}
	for {
		reply, cluster, err := c.listBrokers(ctx)
		switch {
		case cluster != nil:
			for _, b := range cluster.Brokers {
				c.mu.Lock()
				c.registered[b.Name] = true
				c.mu.Unlock()
				c.prefetchSettings(b.Name)
			}
		case err == nil && reply.Code == codec.NotSupported:
			announce.Do(func() {
				c.cfg.Logger.Warn("the upstream will not list its brokers, so it is taken for Apache's proxy; "+
					"otherwise check that it is a name server (port 9876) and not a broker (10911)",
					"addr", c.NameServer())
			})
		case err == nil:
			complain.Do(func() {
				c.cfg.Logger.Warn("the upstream will not list its brokers; "+
					"check that it is a name server (port 9876) and not a broker (10911)",
					"addr", c.NameServer(), "code", int(reply.Code))
			})
		}
		c.reconnect()
		if client.Sleep(ctx, surveyPeriod) != nil {
			return
		}
	}
}
