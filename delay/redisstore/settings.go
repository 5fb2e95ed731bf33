package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const oldestRedis = 7 // the first whose scripts have flags

// settings is what one node says of itself. What it hides is empty.
type settings struct {
	version, mode  string
	policy, aof    string
	fsync          string
	lazyInRewrites bool
	replicas       int
	fullness       float64 // of maxmemory, or 0 with no limit
}

// checkSettings refuses a Redis that would lose messages in ordinary running.
func (db *DB) checkSettings(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	return db.client.eachMaster(ctx, func(ctx context.Context, node *redis.Client) error {
		s, err := readSettings(ctx, node)
		if err != nil {
			return err
		}
		where := db.url.nameOf(node)
		warning, err := s.judge(db.url.topology, db.opts.AllowNoAOF)
		if err != nil && db.url.topology == cluster {
			return fmt.Errorf("node %s: %w", where, err)
		} else if warning != "" {
			db.opts.Logger.Warn(warning, "redis", where)
		}
		if s.version != "" && s.replicas < db.opts.Wait {
			db.tooFew.Store(true)
		}
		// Redis promotes a replica without asking the others, which may go on confirming the old master's writes.
		if failsOver := db.url.topology != standalone || db.opts.Wait > 0; failsOver && s.replicas > db.opts.Wait {
			db.opts.Logger.Warn("writes wait for fewer Redis replicas than there are, so a fail-over can lose "+
				"acknowledged messages; wait for them all",
				"redis", where, "replicas", s.replicas, "wait", db.opts.Wait)
		}
		return err
	})
}

// nameOf returns what a log calls a master.
func (u URL) nameOf(node *redis.Client) string {
	if u.topology == cluster {
		return node.Options().Addr
	}
	return u.String()
}

// readSettings prefers INFO, which hosted services allow when they forbid CONFIG. It takes
// one round trip, since on a busy Redis each waits behind the other replicas' writes.
func readSettings(ctx context.Context, node *redis.Client) (settings, error) {
	pipe, infoCmd := node.Pipeline(), redis.NewInfoCmd(ctx, "info")
	ping := pipe.Ping(ctx)
	_ = pipe.Process(ctx, infoCmd) // it only queues
	var gets []*redis.MapStringStringCmd
	for _, name := range []string{"maxmemory-policy", "appendonly", "appendfsync", "no-appendfsync-on-rewrite"} {
		gets = append(gets, pipe.ConfigGet(ctx, name))
	}
	cmds, err := pipe.Exec(ctx)
	if err != nil && ping.Val() == "" {
		return settings{}, err
	}
	for _, cmd := range cmds {
		if err := cmd.Err(); err != nil && codeOf(err) == "" {
			return settings{}, err
		}
	}
	info, config := infoCmd.Val(), map[string]string{}
	for _, get := range gets {
		maps.Copy(config, get.Val())
	}
	server := info["Server"]
	replicas, _ := strconv.Atoi(info["Replication"]["connected_slaves"]) // 0 if hidden
	used, _ := strconv.ParseInt(info["Memory"]["used_memory"], 10, 64)
	limit, _ := strconv.ParseInt(info["Memory"]["maxmemory"], 10, 64)
	var fullness float64
	if limit > 0 {
		fullness = min(float64(used)/float64(limit), 1)
	}
	return settings{
		replicas: replicas, fullness: fullness,
		// the second is Valkey's
		version: server["redis_version"], mode: cmp.Or(server["redis_mode"], server["server_mode"]),
		policy: cmp.Or(info["Memory"]["maxmemory_policy"], config["maxmemory-policy"]),
		aof:    cmp.Or(info["Persistence"]["aof_enabled"], config["appendonly"]),
		fsync:  config["appendfsync"], lazyInRewrites: config["no-appendfsync-on-rewrite"] == "yes",
	}, nil
}

func (s settings) judge(t topology, allowNoAOF bool) (warning string, err error) {
	first, _, _ := strings.Cut(s.version, ".")
	major, unknownVersion := strconv.Atoi(first)
	noAOF := s.aof == "0" || s.aof == "no"
	switch {
	case s.mode == "sentinel":
		return "", errors.New("this is a sentinel; write the URL as redis+sentinel://HOST:PORT/MASTER")
	case s.mode == "cluster" && t != cluster:
		return "", errors.New("this is a node of a Cluster; start the URL with redis+cluster://")
	case unknownVersion == nil && major < oldestRedis:
		return "", fmt.Errorf("it is version %.20s, and tminus needs %d.0 or later; upgrade it", s.version, oldestRedis)
	// A volatile policy evicts only keys that expire, and none of a schedule's does.
	case s.policy != "" && s.policy != "noeviction" && !strings.HasPrefix(s.policy, "volatile-"):
		return "", fmt.Errorf("its maxmemory-policy is %.40s, and eviction would drop held messages unseen; "+
			"set it to noeviction, in redis.conf too", s.policy)
	case noAOF && !allowNoAOF:
		return "", errors.New("its appendonly is no, so a restart would lose held messages; set it to yes, with " +
			"appendfsync always, in redis.conf too; or accept that risk with --redis-allow-no-aof")
	case noAOF:
		return "Redis has no append-only file, so held messages last only while it or a replica of it runs", nil
	case s.policy == "" || s.aof == "" || s.fsync == "":
		return "Redis hides its settings; make sure of maxmemory-policy noeviction, appendonly yes and " +
			"appendfsync always", nil
	case s.fsync != "always":
		return fmt.Sprintf(
			"Redis has appendfsync %.20s, so a power loss can take acknowledged messages; set it to always",
			s.fsync), nil
	case s.lazyInRewrites:
		return "Redis has no-appendfsync-on-rewrite yes, so a power loss during a rewrite can take acknowledged " +
			"messages; set it to no", nil
	}
	return "", nil
}
