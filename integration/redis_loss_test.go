//go:build integration

package integration_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// lossWord returns the word that an error tells the operator to give.
func lossWord(t *testing.T, err error) string {
	t.Helper()
	found := regexp.MustCompile(`--redis-accept-loss (\w+)`).FindStringSubmatch(fmt.Sprint(err))
	if found == nil {
		t.Fatalf("got error %v, want a loss and the way to accept it", err)
	}
	return found[1]
}

// refusing returns the shards that take no writes, and the last one's reason.
func refusing(t *testing.T, db *redisstore.DB) (shards []int, why error) {
	for n, s := range db.Shards() {
		if err := s.Writable(t.Context()); err != nil {
			shards = append(shards, n)
			why = err
		}
	}
	return shards, why
}

// mastersByMeta returns the master that has the schedule's small values, and another.
func mastersByMeta(t *testing.T, group *rig.RedisGroup) (with, without *rig.Redis) {
	for _, node := range group.Nodes {
		if node.Client.Exists(t.Context(), "tminus:{default:meta}:values").Err() == nil {
			with = node
		} else {
			without = node
		}
	}
	return with, without
}

func TestTheLossOfARedisNodeIsReportedUntilItIsAccepted(t *testing.T) {
	group := rig.StartRedisCluster(t, 0)
	running := openRedis(t, group.URL, redisstore.Options{Shards: 20})
	for _, s := range running.Shards() {
		redisAdd(t, s, 1, 10)
	}
	withMeta, other := mastersByMeta(t, group)
	held := func(db *redisstore.DB) (count int) {
		for _, s := range db.Shards() {
			found, err := s.Scan(t.Context(), delay.Filter{}, delay.Position{}, 10)
			if s.Writable(t.Context()) == nil {
				must(t, err)
			} else {
				lossWord(t, err) // an export must not look complete
			}
			count += len(found)
		}
		return count
	}

	gone := len(other.Client.Keys(t.Context(), "*:state").Val())
	must(t, other.Client.FlushAll(t.Context()).Err())
	var word string
	for when, db := range map[string]*redisstore.DB{
		"running":           running,
		"restarted":         openRedis(t, group.URL, redisstore.Options{}),
		"with a wrong word": openRedis(t, group.URL, redisstore.Options{AcceptLoss: "yes"}),
	} {
		lost, why := refusing(t, db)
		if len(lost) != gone || gone == 0 || held(db) != 20-gone {
			t.Fatalf("%s: %d shards are lost, but %v refuse writes, and %d messages are held",
				when, gone, lost, held(db))
		}
		word = lossWord(t, why)
		_, err := db.Shards()[lost[0]].Get(t.Context(), redisMessage(1, 0).ID)
		lossWord(t, err) // "not found" would say that it was delivered or cancelled
		_, err = db.Shards()[lost[0]].Lead(t.Context(), "me", rig.Patience)
		lossWord(t, err)
	}
	openRedis(t, group.URL, redisstore.Options{AcceptLoss: word})
	if lost, why := refusing(t, running); len(lost) > 0 {
		t.Fatalf("after the loss was accepted: %v", why)
	}

	// The word is spent, and the number of shards outlives the values that recorded it.
	gone += len(withMeta.Client.Keys(t.Context(), "*:state").Val())
	must(t, withMeta.Client.FlushAll(t.Context()).Err())
	_, err := tryRedis(t, group.URL, redisstore.Options{AcceptLoss: word})
	accepted := openRedis(t, group.URL, redisstore.Options{AcceptLoss: lossWord(t, err)})
	if lost, why := refusing(t, accepted); len(accepted.Shards()) != 20 || len(lost) > 0 || held(accepted) != 20-gone {
		t.Errorf("%d shards hold %d messages, and %v refuse: %v", len(accepted.Shards()), held(accepted), lost, why)
	}
}

func TestTheLossOfAWholeScheduleOutlastsARestart(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t)
	s := rig.StartTminus(t, "--redis", server.URL(), "--upstream", string(rig.StartEmbedded(t).Endpoint))
	must(t, server.Client.FlushAll(t.Context()).Err())
	line := s.Await(t, "refusing delayed sends")
	s.Stop(t)
	_, err := tryRedis(t, server.URL(), redisstore.Options{})
	word := lossWord(t, err)
	if !strings.Contains(string(line), word) {
		t.Errorf("the log does not have the word %s: %s", word, line)
	}
	s.Start(t, "--redis-accept-loss", word)
	s.Stop(t)
	s.Start(t)
}
