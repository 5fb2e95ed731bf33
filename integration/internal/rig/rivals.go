//go:build integration

package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// StartHAProxy relays TCP to one address, on one thread, and returns where it listens.
func StartHAProxy(t testing.TB, to string) (*Daemon, string) {
	t.Helper()
	addr := loopback(FreePorts(t, 1))
	return startHAProxy(t, "bind "+addr, "server only "+to), addr
}

// StartBalancer forwards a range of 127.0.0.1's ports to the same ports of each host, as docs/operations.md says.
// It checks /healthz on the admin port.
func StartBalancer(t testing.TB, first, last, admin int, hosts ...string) {
	t.Helper()
	lines := []string{
		fmt.Sprintf("bind 127.0.0.1:%d-%d", first, last), "option redispatch 1", "option httpchk GET /healthz",
	}
	for _, host := range hosts {
		lines = append(lines, fmt.Sprintf("server %s %[1]s check port %d inter 1s", host, admin))
	}
	startHAProxy(t, lines...)
}

func startHAProxy(t testing.TB, lines ...string) *Daemon {
	t.Helper()
	d := NewDaemon(t, "haproxy", "polling", "haproxy", "-V", "-db", "-f", "haproxy.cfg")
	must(t, os.WriteFile(filepath.Join(d.Dir, "haproxy.cfg"), fmt.Appendf(nil, `global
  nbthread 1
  maxconn 2000
listen broker
  mode tcp
  timeout connect 5s
  timeout client 2m
  timeout server 2m
  %s
`, strings.Join(lines, "\n  ")), 0o600))
	d.Start(t)
	return d
}

// StartApacheProxy starts RocketMQ 5's own proxy, in cluster mode. `make bench` fetches it.
func (c *Cluster) StartApacheProxy(t testing.TB) (*Daemon, Endpoint) {
	t.Helper()
	return c.startApacheProxy(t, false)
}

// StartTypedApacheProxy is [Cluster.StartApacheProxy] with Apache's default: the proxy refuses
// a message that is not of its topic's message.type.
func (c *Cluster) StartTypedApacheProxy(t testing.TB) (*Daemon, Endpoint) {
	t.Helper()
	return c.startApacheProxy(t, true)
}

func (c *Cluster) startApacheProxy(t testing.TB, checked bool) (*Daemon, Endpoint) {
	t.Helper()
	d, port := c.newApacheProxy(t, checked)
	d.Start(t)
	return d, Endpoint(loopback(port))
}

// newApacheProxy sets it up to start quickly and with its checks, or else tuned for speed and without them.
// It returns the port for remoting. The next one is for gRPC.
func (c *Cluster) newApacheProxy(t testing.TB, checked bool) (*Daemon, int) {
	t.Helper()
	port, d := FreePorts(t, 2), NewDaemon(t, "apache-proxy", "startup successfully")
	must(t, writeHome(d.Dir, map[string]string{"proxy.json": fmt.Sprintf(`{
  "rocketMQClusterName": %q, "namesrvAddr": %q, "proxyMode": "cluster", "remotingListenPort": %d, "grpcServerPort": %d,
  "remotingAccessAddr": "127.0.0.1", "localServeAddr": "127.0.0.1", "enableTopicMessageTypeCheck": %t
}`, ClusterName, c.Endpoint(), port, port+1, checked)}))
	cmd := java(context.Background(), d.Dir, jars("apache-proxy-"+string(c.Version)), "-DRMQ_PROXY_HOME="+d.Dir,
		"org.apache.rocketmq.proxy.ProxyStartup", "-pc", "proxy.json")
	if !checked {
		tune(cmd, "1g")
	}
	d.argv = cmd.Args
	return d, port
}

// StartApacheGRPC starts Apache's proxy for its gRPC port, and returns that. Its heap grows only as it needs to.
func (c *Cluster) StartApacheGRPC(t testing.TB) (*Daemon, Endpoint) {
	t.Helper()
	d, port := c.newApacheProxy(t, false)
	d.argv = slices.DeleteFunc(d.argv, func(arg string) bool { return strings.HasPrefix(arg, "-Xms") })
	d.Start(t)
	return d, Endpoint(loopback(port + 1))
}

// StartTypedApacheGRPC is [Cluster.StartTypedApacheProxy], and returns the gRPC port.
func (c *Cluster) StartTypedApacheGRPC(t testing.TB) (*Daemon, Endpoint) {
	t.Helper()
	d, port := c.newApacheProxy(t, true)
	d.Start(t)
	return d, Endpoint(loopback(port + 1))
}
