//go:build integration

package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// RedisPassword is what every Redis server and sentinel of the rig requires.
const RedisPassword = "open-sesame"

// Redis is a redis-server process.
type Redis struct {
	*Daemon
	Addr string
	// Client is for looking at it and changing its settings.
	Client *redis.Client

	port int
}

// StartRedis starts a server that syncs every write. settings are lines of
// redis.conf, and override the rig's.
func StartRedis(t testing.TB, settings ...string) *Redis {
	t.Helper()
	return startRedis(t, "Ready to accept", nil, append([]string{
		"appendonly yes", "appendfsync always", `save ""`, "masterauth " + RedisPassword, "repl-diskless-sync-delay 0",
	}, settings...))
}

func startRedis(t testing.TB, marker string, args, settings []string) *Redis {
	t.Helper()
	binary, err := exec.LookPath("redis-server")
	if err != nil {
		t.Fatalf("%v; install Redis 7 or later, as with apt-get install redis-server", err)
	}
	port := FreePorts(t, 2)
	r := &Redis{
		Daemon: NewDaemon(t, "redis", marker, append([]string{binary, "redis.conf"}, args...)...), Addr: loopback(port),
		port: port,
	}
	settings = append([]string{
		"bind 127.0.0.1", fmt.Sprint("port ", port), fmt.Sprint("cluster-port ", port+1),
		"requirepass " + RedisPassword,
	}, settings...)
	must(t, os.WriteFile(filepath.Join(r.Dir, "redis.conf"), []byte(strings.Join(settings, "\n")+"\n"), 0o600))
	r.Start(t)
	r.Client = redis.NewClient(&redis.Options{
		Addr: r.Addr, Password: RedisPassword, Protocol: 2, DisableIdentity: true, DialerRetries: 1, MaxRetries: -1,
	})
	t.Cleanup(func() { _ = r.Client.Close() })
	return r
}

// RedisURL returns the value of --redis for some servers of the rig.
func RedisURL(scheme string, addrs ...string) string {
	return scheme + "://:" + RedisPassword + "@" + strings.Join(addrs, ",")
}

// URL returns the value of --redis for this server alone.
func (r *Redis) URL() string { return RedisURL("redis", r.Addr) }

// Set changes a setting, until the server restarts.
func (r *Redis) Set(t testing.TB, name, value string) {
	t.Helper()
	must(t, r.Client.ConfigSet(t.Context(), name, value).Err())
}

// Info returns one field of INFO, or "" if the server does not answer.
func (r *Redis) Info(section, field string) string {
	return r.Client.InfoMap(context.Background(), section).Item(section, field)
}

// CPU returns the processor time that its main thread has used.
func (r *Redis) CPU(t testing.TB) time.Duration {
	t.Helper()
	seconds := r.number(t, "CPU", "used_cpu_sys_main_thread") + r.number(t, "CPU", "used_cpu_user_main_thread")
	return time.Duration(seconds * float64(time.Second))
}

// Memory returns the bytes that it has allocated.
func (r *Redis) Memory(t testing.TB) float64 { return r.number(t, "Memory", "used_memory") }

func (r *Redis) number(t testing.TB, section, field string) float64 {
	t.Helper()
	n, err := strconv.ParseFloat(r.Info(section, field), 64)
	must(t, err)
	return n
}

// Replay runs the commands of an append-only file.
func (r *Redis) Replay(t testing.TB, commands []byte) {
	t.Helper()
	RedisCLI(t, commands, "-u", "redis://"+r.Addr, "--pipe")
}

// RedisCLI runs redis-cli, which must succeed.
func RedisCLI(t testing.TB, stdin []byte, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "redis-cli", args...)
	cmd.Stdin = bytes.NewReader(stdin)
	cmd.Env = []string{"REDISCLI_AUTH=" + RedisPassword}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("redis-cli: %v: %s", err, out[max(len(out)-2000, 0):])
	}
}

// IsMaster reports whether it is up, and takes itself for a master.
func (r *Redis) IsMaster() bool { return r.Info("Replication", "role") == "master" }

// StartReplica starts a replica, and waits until it has caught up.
func (r *Redis) StartReplica(t testing.TB) *Redis {
	t.Helper()
	replica := StartRedis(t, fmt.Sprint("replicaof 127.0.0.1 ", r.port))
	Eventually(t, func() error { return replica.follows(r) })
	return replica
}

// StartSentinel starts one that knows this server as "main", and needs a second for a quorum.
func (r *Redis) StartSentinel(t testing.TB) *Redis {
	t.Helper()
	return startRedis(t, "+monitor", []string{"--sentinel"}, []string{
		fmt.Sprintf("sentinel monitor main 127.0.0.1 %d 2", r.port), "sentinel auth-pass main " + RedisPassword,
		"sentinel down-after-milliseconds main 2000", "sentinel failover-timeout main 4000",
	})
}

// follows returns nil if one of the masters has it as a replica that has caught up.
func (r *Redis) follows(masters ...*Redis) error {
	for _, m := range masters {
		info := m.Client.Info(context.Background(), "replication").Val()
		if strings.Contains(info, fmt.Sprintf("port=%d,state=online", r.port)) &&
			r.Info("Replication", "master_link_status") == "up" {
			return nil
		}
	}
	return fmt.Errorf("%s follows no master", r.Addr)
}

// A RedisGroup is servers that take over from one another.
type RedisGroup struct {
	URL   string
	Nodes []*Redis // masters and their replicas
}

// StartSentinels starts a master, its replicas, and three sentinels.
func StartSentinels(t testing.TB, replicas int) *RedisGroup {
	t.Helper()
	master := StartRedis(t)
	g := &RedisGroup{Nodes: []*Redis{master}}
	for range replicas {
		g.Nodes = append(g.Nodes, master.StartReplica(t))
	}
	var addrs []string
	var sentinels []*Redis
	for range 3 {
		s := master.StartSentinel(t)
		addrs = append(addrs, s.Addr)
		sentinels = append(sentinels, s)
	}
	for _, s := range sentinels {
		Eventually(t, func() error {
			status := s.Info("Sentinel", "master0")
			if !strings.HasSuffix(status, fmt.Sprintf("slaves=%d,sentinels=3", replicas)) {
				return fmt.Errorf("sentinel %s knows %q", s.Addr, status)
			}
			return nil
		})
	}
	g.URL = RedisURL("redis+sentinel", addrs...) + "/main?sentinel_password=" + RedisPassword
	return g
}

// StartRedisCluster starts three masters, each with that many replicas.
func StartRedisCluster(t testing.TB, replicas int) *RedisGroup {
	t.Helper()
	const masters, slots = 3, 16384
	g, ctx := &RedisGroup{}, t.Context()
	var addrs []string
	for i := range masters * (1 + replicas) {
		node := StartRedis(t, "cluster-enabled yes", "cluster-node-timeout 2000", "cluster-replica-validity-factor 0",
			"cluster-allow-replica-migration no")
		must(t, node.Client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
		if i < masters {
			must(t, node.Client.ClusterAddSlotsRange(ctx, i*slots/masters, (i+1)*slots/masters-1).Err())
		}
		for _, other := range g.Nodes {
			must(t,
				node.Client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", strconv.Itoa(other.port),
					strconv.Itoa(other.port+1)).Err())
		}
		g.Nodes = append(g.Nodes, node)
		addrs = append(addrs, node.Addr)
	}
	for i, node := range g.Nodes[masters:] {
		id := g.Nodes[i%masters].Client.ClusterMyID(ctx).Val()
		Eventually(t, func() error { return node.Client.ClusterReplicate(ctx, id).Err() })
	}
	g.AwaitReplicas(t, masters)
	for _, node := range g.Nodes {
		Eventually(t, func() error {
			info, nodes := node.Client.ClusterInfo(ctx).Val(), node.Client.ClusterNodes(ctx).Val()
			if !strings.Contains(info, "cluster_state:ok") || strings.Count(nodes, "slave") != masters*replicas {
				return fmt.Errorf("%s knows:\n%s", node.Addr, nodes)
			}
			return nil
		})
	}
	g.URL = RedisURL("redis+cluster", addrs...)
	return g
}

// Masters returns the nodes that are masters now.
func (g *RedisGroup) Masters() []*Redis {
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(r *Redis) bool { return !r.IsMaster() })
}

// CutReplication keeps a master's writes from its replicas, which stay up and can
// be promoted, until mend is called.
func (g *RedisGroup) CutReplication(t testing.TB, master *Redis) (mend func()) {
	t.Helper()
	replicas := slices.DeleteFunc(slices.Clone(g.Nodes), func(r *Redis) bool {
		return r.Info("Replication", "master_port") != strconv.Itoa(master.port)
	})
	if len(replicas) == 0 {
		t.Fatalf("%s has no replica", master.Addr)
	}
	setPassword := func(password string) {
		for _, r := range replicas {
			r.Set(t, "masterauth", password)
		}
	}
	setPassword("wrong")
	must(t, master.Client.ClientKillByFilter(t.Context(), "TYPE", "replica").Err())
	return func() { setPassword(RedisPassword) }
}

// AwaitReplicas waits until there are that many masters, and all other nodes follow them.
func (g *RedisGroup) AwaitReplicas(t testing.TB, want int) {
	t.Helper()
	Eventually(t, func() (err error) {
		masters := g.Masters()
		if len(masters) != want {
			return fmt.Errorf("there are %d masters, want %d", len(masters), want)
		}
		for _, node := range g.Nodes {
			if !slices.Contains(masters, node) {
				err = errors.Join(err, node.follows(masters...))
			}
		}
		return err
	})
}
