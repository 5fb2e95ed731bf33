//go:build integration

package integration_test

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// integration/setups has the upgrade from the real release. These tests write format 1 themselves.

const oldShard = "tminus:{default:0}:"

func oldText(s string) string  { return string(binary.BigEndian.AppendUint32(nil, uint32(len(s)))) + s }
func oldNumber(n int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }

// fillInFormat1 stores messages of one lane, due at 1, 2 and so on. Every hundredth is parked.
func fillInFormat1(t *testing.T, server *rig.Redis, count int64) (all []delay.Message) {
	const lane = "\x08broker-a\x06orders\x00\x00\x00\x01\x00\x03"
	ctx, pipe := t.Context(), server.Client.Pipeline()
	for n := int64(1); n <= count; n++ {
		m := redisMessage(uint64(n), n)
		m.Payload = fmt.Appendf(nil, "%*d", 1+n%100*n%7*2000, n) // some are too large for a record
		m.Keys = []string{fmt.Sprint("order-", n)}
		m.Size = len(m.Payload)
		m.Accepted = 7
		m.Pinned = true
		m.State = delay.Waiting
		id := oldNumber(int64(m.ID))
		position := oldNumber(n) + id
		set := "waiting"
		if n%100 == 0 {
			set = "parked"
			m.State = delay.Parked
			m.Remark = "refused"
			pipe.HSet(ctx, oldShard+"remarks", id, m.Remark)
		}
		size := oldText(string(m.Payload))[:4]
		pipe.HSet(ctx, oldShard+"entries", id, oldText(lane+position)+size+"\x01"+oldNumber(7)+oldText(m.Keys[0]))
		pipe.HSet(ctx, oldShard+"payloads", id, m.Payload)
		pipe.ZAdd(ctx, oldShard+set, redis.Z{Member: lane + position})
		pipe.ZAdd(ctx, oldShard+"index", redis.Z{Member: oldText(m.Keys[0]) + position})
		all = append(all, m)
	}
	pipe.HSet(ctx, oldShard+"lanes", lane, oldNumber(1)+oldNumber(count-count/100)+oldNumber(count/100))
	pipe.HSet(ctx, oldShard+"tallies", "m0", count-count/100, "h0", count-count/100)
	pipe.HSet(ctx, "tminus:{default:meta}:values", "format", 1, "shards", 1, "identity", "old")
	_, err := pipe.Exec(ctx)
	must(t, err)
	return all
}

func expectWhole(t *testing.T, s delay.Store, want []delay.Message) {
	t.Helper()
	found, err := s.Scan(t.Context(), delay.Filter{}, delay.Position{}, len(want)+1)
	must(t, err)
	same := func(e delay.Entry, m delay.Message) bool { return reflect.DeepEqual(e, m.Entry) }
	if !slices.EqualFunc(found, want, same) {
		t.Fatalf("found %d messages, which are not the %d that were held", len(found), len(want))
	}
	for _, m := range want {
		got, err := s.Get(t.Context(), m.ID)
		if err != nil || string(got.Payload) != string(m.Payload) {
			t.Fatalf("message %d has %d bytes, want %d; the error is %v", m.Due, len(got.Payload), m.Size, err)
		}
	}
}

func TestAnUpgradeOfRedisCanBeCutShortAnywhere(t *testing.T) {
	const count = 3000
	server := rig.StartRedis(t, "appendfsync no")
	all := fillInFormat1(t, server, count)
	url, err := redisstore.ParseURL(server.URL())
	must(t, err)
	want := []delay.LaneInfo{{Lane: redisLane, Head: 1, Held: count - count/100, Parked: count / 100}}
	starts := 0
	for ; starts == 0 || server.Client.HExists(t.Context(), oldShard+"state", "upgrading").Val(); starts++ {
		db, err := redisstore.Open(t.Context(), url, redisstore.Options{Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		for range starts {
			lanes, err := db.Shards()[0].Lanes(t.Context())
			if err != nil || !slices.Equal(lanes, want) {
				t.Fatalf("after %d starts the lanes are %+v, want %+v; the error is %v", starts, lanes, want, err)
			}
		}
		must(t, db.Close()) // which breaks its connections
	}
	if starts < 3 {
		t.Fatalf("%d starts were enough, so the upgrade was hardly cut short", starts)
	}

	s := openRedis(t, server.URL(), redisstore.Options{}).Shards()[0]
	expectWhole(t, s, all)
	periods := delay.PeriodsOf(1)
	tallies, err := s.Tally(t.Context(), periods[:])
	if err != nil || tallies[0] != want[0].Held || tallies[1] != want[0].Held {
		t.Errorf("the tallies are %v, and the error is %v", tallies, err)
	}
	for _, part := range []string{"payloads", "remarks", "waiting", "parked", "old-entries", "old-index", "old-lanes"} {
		if server.Client.Exists(t.Context(), oldShard+part).Val() != 0 {
			t.Errorf("%s is left", part)
		}
	}
}

// The background moves a lane from its start, so these calls are the first to reach its end.
func TestAShardIsInUseWhileItIsUpgraded(t *testing.T) {
	const count = 5000
	server := rig.StartRedis(t, "appendfsync no")
	all := fillInFormat1(t, server, count)
	ctx := t.Context()
	flying := all[count-40].ID
	must(t, server.Client.HSet(ctx, oldShard+"flying", oldNumber(int64(flying)), 1).Err())
	other := openRedis(t, server.URL(), redisstore.Options{}).Shards()[0]
	s := openRedis(t, server.URL(), redisstore.Options{}).Shards()[0]

	_, err := s.Edit(ctx, all[count-2].ID, delay.Change{Cancel: true})
	must(t, err)
	_, err = s.Edit(ctx, flying, delay.Change{Cancel: true})
	wantRedisError(t, "cancelling what the old leader may have sent", err, delay.ErrTooLate)
	redisAdd(t, s, count-2, 1) // an id that is held
	found, err := s.Scan(ctx, delay.Filter{Key: all[count-4].Keys[0]}, delay.Position{}, 10)
	if err != nil || len(found) != 1 || found[0].ID != all[count-4].ID {
		t.Errorf("its key found %+v, and the error is %v", found, err)
	}
	term, err := s.Lead(ctx, "me", time.Hour)
	must(t, err)
	window := delay.Window{After: all[count-41].Position(), Until: anyDue.Until, Messages: 1, Bytes: 1}
	claimed, next, err := s.Claim(ctx, term, redisLane, window)
	if err != nil || len(claimed) != 1 || claimed[0].ID != flying || !claimed[0].MaybeSent || next != claimed[0].Due+1 {
		t.Fatalf("claimed %d messages; the next is due at %d, and the error is %v", len(claimed), next, err)
	}
	must(t, s.Settle(ctx, term, []delay.Outcome{{ID: flying, Fate: delay.Remove}}))

	left := slices.Delete(slices.Delete(all, count-2, count-1), count-40, count-39)
	expectWhole(t, other, left)
}

func TestAnUpgradeParksWhatIsDamaged(t *testing.T) {
	server := rig.StartRedis(t, "appendfsync no")
	all := fillInFormat1(t, server, 5)
	ctx := t.Context()
	id := func(n int) string { return oldNumber(int64(all[n].ID)) }
	must(t, server.Client.HDel(ctx, oldShard+"payloads", id(0)).Err())
	must(t, server.Client.HSet(ctx, oldShard+"entries", id(1), "written by hand", "no id", "no entry").Err())
	must(t, server.Client.ZRemRangeByRank(ctx, oldShard+"waiting", 2, 2).Err())
	must(t, server.Client.ZAdd(ctx, oldShard+"waiting", redis.Z{Member: "no place"}).Err())

	s := openRedis(t, server.URL(), redisstore.Options{}).Shards()[0]
	found, err := s.Scan(ctx, delay.Filter{}, delay.Position{}, 10)
	must(t, err)
	remarks := []string{"only be cancelled", "can be retried", "", "", ""}
	if !slices.EqualFunc(found, remarks, func(e delay.Entry, remark string) bool {
		return strings.Contains(e.Remark, remark) && (e.State == delay.Parked) == (remark != "")
	}) {
		t.Errorf("found %+v", found)
	}
}

// Redis may lose the last writes of an upgrade in a fail-over.
func TestAnUpgradeThatIsUndoneStartsAgain(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t, "appendfsync no")
	ctx := t.Context()
	s := openRedis(t, server.URL(), redisstore.Options{Shards: 1}).Shards()[0]
	all := fillInFormat1(t, server, 5)
	for _, part := range []string{"entries", "lanes", "index"} {
		must(t, server.Client.Rename(ctx, oldShard+part, oldShard+"old-"+part).Err())
	}
	must(t, server.Client.HSet(ctx, oldShard+"state", "upgrading", 1).Err())
	_, err := s.(delay.Rota).Stand(ctx, "me", time.Second)
	must(t, err)
	expectWhole(t, s, all)
}

func TestAnUpgradeThatRedisRefusesLosesNothing(t *testing.T) {
	t.Parallel()
	server := rig.StartRedis(t, "appendfsync no")
	all := fillInFormat1(t, server, 5)
	for _, command := range []string{"rename", "unlink"} {
		must(t, server.Client.Do(t.Context(), "ACL", "SETUSER", "default", "-"+command).Err())
		if _, err := tryRedis(t, server.URL(), redisstore.Options{}); err == nil {
			t.Errorf("it opened without %s", command)
		}
		must(t, server.Client.Do(t.Context(), "ACL", "SETUSER", "default", "+"+command).Err())
	}
	expectWhole(t, openRedis(t, server.URL(), redisstore.Options{}).Shards()[0], all)
}
