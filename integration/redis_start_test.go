//go:build integration

package integration_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestRedisSettingsAreCheckedAtStart(t *testing.T) {
	const hidden = `rename-command CONFIG ""`
	for _, c := range []struct {
		settings         []string
		allowNoAOF       bool
		refusal, warning string
	}{
		{},
		{settings: []string{"maxmemory-policy allkeys-lru"}, refusal: "allkeys-lru"},
		{settings: []string{"maxmemory-policy volatile-lru"}},
		{settings: []string{`rename-command CLIENT ""`, `rename-command HELLO ""`}},
		{settings: []string{"appendonly no"}, refusal: "--redis-allow-no-aof"},
		{settings: []string{"appendonly no", hidden}, allowNoAOF: true, warning: "no append-only file"},
		{settings: []string{"appendonly no", hidden}, refusal: "appendonly is no"},
		{settings: []string{"cluster-enabled yes"}, refusal: "redis+cluster://"},
		{settings: []string{"requirepass another"}, refusal: "WRONGPASS"},
		{settings: []string{"appendfsync everysec"}, warning: "appendfsync everysec"},
		{settings: []string{"no-appendfsync-on-rewrite yes"}, warning: "during a rewrite"},
		{settings: []string{hidden}, warning: "hides its settings"},
	} {
		t.Run(strings.Join(c.settings, ","), func(t *testing.T) {
			var log bytes.Buffer
			_, err := tryRedis(t, rig.StartRedis(t, c.settings...).URL(),
				redisstore.Options{AllowNoAOF: c.allowNoAOF, Logger: slog.New(slog.NewTextHandler(&log, nil))})
			if errors.Is(err, redisstore.ErrUnavailable) {
				t.Errorf("waiting would not cure this: %v", err)
			}
			if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("got error %v, want one with %q", err, c.refusal)
			}
			if (log.Len() == 0) != (c.warning == "") || !strings.Contains(log.String(), c.warning) {
				t.Errorf("logged %q, want %q", &log, c.warning)
			}
			if said := fmt.Sprint(err, &log); strings.Contains(said, rig.RedisPassword) {
				t.Errorf("the password is in %q", said)
			}
		})
	}
}

func TestRedisWarnsOnceOfASettingThatChanges(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) })
	openRedis(t, server.URL(), redisstore.Options{Logger: slog.New(slog.NewTextHandler(file, nil))})
	await := func(text string, times int) {
		t.Helper()
		rig.Eventually(t, func() error {
			log, err := os.ReadFile(file.Name())
			if n := bytes.Count(log, []byte(text)); err == nil && n != times {
				return fmt.Errorf("logged %q %d times, want %d:\n%s", text, n, times, log)
			}
			return err
		})
	}
	// A refusal and its end show that the settings have been read again.
	reread := func(times int) {
		server.Set(t, "maxmemory-policy", "allkeys-lru")
		await("refusing delayed sends", times)
		server.Set(t, "maxmemory-policy", "noeviction")
		await("safe again", times)
	}
	reread(1)
	server.Set(t, "appendfsync", "everysec")
	await("appendfsync everysec", 1)
	reread(2)
	await("appendfsync everysec", 1)
}

func TestRedisWarnsOfReplicasThatAreNotWaitedFor(t *testing.T) {
	master := rig.StartRedis(t)
	for _, want := range []bool{false, true} {
		master.StartReplica(t)
		var log bytes.Buffer
		openRedis(t, master.URL(), redisstore.Options{Wait: 1, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		if strings.Contains(log.String(), "fewer Redis replicas") != want {
			t.Errorf("logged %q, want a warning: %t", &log, want)
		}
	}
}

func TestRedisScheduleKeepsItsShardsAndFormat(t *testing.T) {
	server := rig.StartRedis(t)
	openRedis(t, server.URL(), redisstore.Options{Shards: 3})
	running := openRedis(t, server.URL(), redisstore.Options{}).Shards()
	if n := len(running); n != 3 {
		t.Errorf("the schedule has %d shards when opened again, want 3", n)
	}
	if _, err := tryRedis(t, server.URL(), redisstore.Options{Shards: 4}); !strings.Contains(fmt.Sprint(err),
		"created with 3 shards") {
		t.Errorf("another number of shards: got error %v", err)
	}
	must(t, server.Client.HSet(t.Context(), "tminus:{default:meta}:values", "format", "3").Err())
	_, err := tryRedis(t, server.URL(), redisstore.Options{})
	wantRedisError(t, "format 3", err, delay.ErrNewerFormat)

	// A replica that is running stops at once, and parks nothing.
	must(t, server.Client.HSet(t.Context(), "tminus:{default:0}:state", "format", "3").Err())
	wantRedisError(t, "adding", running[0].Writable(t.Context()), delay.ErrNewerFormat)
	_, _, err = running[0].Claim(t.Context(), 1, redisLane, anyDue)
	wantRedisError(t, "claiming", err, delay.ErrNewerFormat)
	_, err = running[0].Get(t.Context(), redisMessage(1, 0).ID)
	wantRedisError(t, "reading", err, delay.ErrNewerFormat)
}

func TestTminusWaitsForARedisThatIsLate(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	s := rig.StartTminus(t, "--redis", server.URL(), "--upstream", string(rig.StartEmbedded(t).Endpoint))
	s.Stop(t)
	server.Kill()
	s.Launch(t)
	s.Await(t, "waiting for Redis")
	if conn, err := net.Dial("tcp", string(s.Endpoint)); err == nil {
		t.Errorf("it takes connections that it cannot serve (%v)", conn.Close())
	}
	server.Start(t)
	s.AwaitReady(t)
}

func TestRedisOverTLSWithTheDocumentedAccount(t *testing.T) {
	ca, cert, key := rig.Trusted.CA, rig.Trusted.Cert, rig.Trusted.Key
	port := rig.FreePorts(t, 1)
	rig.StartRedis(t, fmt.Sprint("tls-port ", port), "tls-cert-file "+cert, "tls-key-file "+key, "tls-ca-cert-file "+ca,
		"user tminus on >p@ss/word ~tminus:* &tminus:* +@all -@dangerous +info +config|get")
	address := fmt.Sprintf("rediss://tminus:p%%40ss%%2Fword@127.0.0.1:%d?cert=%s&key=%s", port, cert, key)

	s := openRedis(t, address+"&ca="+ca, redisstore.Options{}).Shards()[0]
	id := redisAdd(t, s, 1, 10)
	must(t, s.Settle(t.Context(), redisClaim(t, s, "me", 1), []delay.Outcome{{ID: id, Fate: delay.Remove}}))

	for what, options := range map[string]string{
		"unknown authority": "", "not valid for any names": "&ca=" + ca + "&server_name=other",
	} {
		if _, err := tryRedis(t, address+options, redisstore.Options{}); !strings.Contains(fmt.Sprint(err), what) {
			t.Errorf("got error %v, want %q", err, what)
		}
	}
}

func TestAMistakenRedisURLIsExplained(t *testing.T) {
	t.Parallel()
	ca, cert, key := rig.Trusted.CA, rig.Trusted.Cert, rig.Trusted.Key
	port := rig.FreePorts(t, 1)
	server := rig.StartRedis(t, fmt.Sprint("tls-port ", port), "tls-cert-file "+cert, "tls-key-file "+key,
		"tls-ca-cert-file "+ca)
	secure, sentinel := fmt.Sprint("127.0.0.1:", port), server.StartSentinel(t).Addr
	trusting := "?ca=" + ca
	const sentinelHint, certHint = "?sentinel_password=PASSWORD", "cert=FILE&key=FILE"
	for _, c := range []struct{ url, want string }{
		{rig.RedisURL("rediss", server.Addr), server.Addr + " answers without TLS; start the URL with redis://"},
		{rig.RedisURL("redis", secure), secure + " speaks only TLS; start the URL with rediss://"},
		{rig.RedisURL("redis+cluster", secure), "start the URL with rediss+cluster://"},
		{rig.RedisURL("redis+sentinel", sentinel) + "/main", sentinelHint},
		{rig.RedisURL("redis+sentinel", sentinel) + "/main?sentinel_password=wrong", sentinelHint},
		{"redis+sentinel://" + sentinel + "/main?sentinel_password=" + rig.RedisPassword, ":PASSWORD@ before the host"},
		{
			rig.RedisURL("redis+sentinel", sentinel) + "/mian?sentinel_password=" + rig.RedisPassword,
			"no master named mian",
		},
		{rig.RedisURL("redis+sentinel", server.Addr) + "/main", server.Addr + " is not a sentinel"},
		{
			rig.RedisURL("redis+sentinel", server.Addr) + "/main?sentinel_password=" + rig.RedisPassword,
			server.Addr + " is not a sentinel",
		},
		{
			rig.RedisURL("rediss+sentinel", secure) + "/main" + trusting + "&cert=" + cert + "&key=" + key,
			secure + " is not a sentinel",
		},
		{rig.RedisURL("rediss", secure), "ca=FILE"},
		{rig.RedisURL("rediss", secure) + trusting, certHint},
		{
			rig.RedisURL("rediss", secure) + trusting + "&cert=" + rig.Stranger.Cert + "&key=" + rig.Stranger.Key,
			certHint,
		},
		{"redis://" + server.Addr, ":PASSWORD@ before the host"},
	} {
		_, err := tryRedis(t, c.url, redisstore.Options{})
		if !strings.Contains(fmt.Sprint(err), c.want) || strings.Contains(fmt.Sprint(err), rig.RedisPassword) {
			t.Errorf("%s: got error %v, want one with %q and no password", c.url, err, c.want)
		}
	}
}
