package redisstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// poolSize bounds the connections to each node. A call that waits for replicas occupies one.
const poolSize = 64

// client finds masters. One of its fields is set.
type client struct {
	single  *redis.Client // standalone, or whichever the sentinels name
	cluster *redis.ClusterClient
}

func newClient(u URL) (client, error) {
	secure, err := u.tlsConfig()
	if err != nil {
		return client{}, err
	}
	opts := redis.UniversalOptions{
		Addrs: u.addrs, DB: u.database, MasterName: u.master, TLSConfig: secure,
		Username: u.user, Password: u.password, SentinelUsername: u.sentinelUser, SentinelPassword: u.sentinelPassword,
		Protocol: 2, DisableIdentity: true, // some hosted editions have no CLIENT command
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},

		MaxRetries: -1, DialerRetries: 1, // by default a script whose reply is lost runs again
		DialTimeout: callTimeout, ReadTimeout: callTimeout, WriteTimeout: callTimeout, ContextTimeoutEnabled: true,
		PoolSize: poolSize, MaxActiveConns: poolSize, PipelinePoolSize: -1,
	}
	switch u.topology {
	case cluster:
		return client{cluster: redis.NewClusterClient(opts.Cluster())}, nil
	case sentinel:
		return client{single: redis.NewFailoverClient(opts.Failover())}, nil
	default:
		return client{single: redis.NewClient(opts.Simple())}, nil
	}
}

// tlsConfig checks each node's certificate against the host that was dialled,
// unless the URL names a server.
func (u URL) tlsConfig() (*tls.Config, error) {
	if !u.tls {
		return nil, nil
	}
	c := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: u.serverName}
	if u.ca != "" {
		pem, err := os.ReadFile(u.ca)
		if err != nil {
			return nil, fmt.Errorf("option ca: %w", err)
		}
		c.RootCAs = x509.NewCertPool()
		if !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("option ca: %s holds no certificate; name a PEM file", u.ca)
		}
	}
	if u.cert != "" {
		pair, err := tls.LoadX509KeyPair(u.cert, u.key)
		if err != nil {
			return nil, fmt.Errorf("options cert and key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}

// master returns the node that holds key. The Cluster client itself is never given
// a command: it would repeat scripts, and send WAIT to any node.
func (c client) master(ctx context.Context, key string) (*redis.Client, error) {
	if c.cluster != nil {
		return c.cluster.MasterForKey(ctx, key)
	}
	return c.single, nil
}

func (c client) eachMaster(ctx context.Context, f func(context.Context, *redis.Client) error) error {
	if c.cluster != nil {
		return c.cluster.ForEachMaster(ctx, f)
	}
	return f(ctx, c.single)
}

func (c client) close() error {
	if c.cluster != nil {
		return c.cluster.Close()
	}
	return c.single.Close()
}
