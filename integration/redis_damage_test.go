//go:build integration

package integration_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/delay/redisstore"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// damagedShard holds three messages with the key "k". A test damages the second.
type damagedShard struct {
	delay.Store
	t      *testing.T
	redis  *redis.Client
	name   string
	victim delay.ID
}

func newDamagedShard(t *testing.T, server *rig.Redis) *damagedShard {
	d := &damagedShard{t: t, redis: server.Client, name: rig.Unique("damage"), victim: redisMessage(2, 0).ID}
	d.Store = openRedis(t, server.URL(), redisstore.Options{Name: d.name, Shards: 1}).Shards()[0]
	for n := range uint64(3) {
		m := redisMessage(n+1, int64(n+1)*10)
		m.Keys = []string{"k"}
		must(t, d.Add(t.Context(), []delay.Message{m}))
	}
	return d
}

func (d *damagedShard) key(part string) string { return "tminus:{" + d.name + ":0}:" + part }

// record returns the hash and the field of the victim's record.
func (d *damagedShard) record() (key, field string) {
	return d.key("records:80000000000"), string(binary.BigEndian.AppendUint64(nil, uint64(d.victim))[5:])
}

func (d *damagedShard) drop() {
	key, field := d.record()
	must(d.t, d.redis.HDel(d.t.Context(), key, field).Err())
}

func (d *damagedShard) rewrite(change func(string) string) {
	key, field := d.record()
	value, err := d.redis.HGet(d.t.Context(), key, field).Result()
	must(d.t, err)
	must(d.t, d.redis.HSet(d.t.Context(), key, field, change(value)).Err())
}

// overwrite gives every field of a hash the same value.
func (d *damagedShard) overwrite(part, value string) {
	for _, field := range d.redis.HKeys(d.t.Context(), d.key(part)).Val() {
		must(d.t, d.redis.HSet(d.t.Context(), d.key(part), field, value).Err())
	}
}

// rewritePage changes the lane's only page: 11 bytes of name, and three items of 19.
func (d *damagedShard) rewritePage(change func(page string) string) {
	page := d.redis.ZPopMin(d.t.Context(), d.key("order")).Val()[0].Member.(string)
	must(d.t, d.redis.ZAdd(d.t.Context(), d.key("order"), redis.Z{Member: change(page)}).Err())
}

func (d *damagedShard) scan(f delay.Filter) []delay.Entry {
	d.t.Helper()
	found, err := d.Scan(d.t.Context(), f, delay.Position{}, 10)
	must(d.t, err)
	return found
}

// claim returns an outcome with the given fate for each message that it got.
func (d *damagedShard) claim(fate delay.Fate) (delay.Term, []delay.Outcome) {
	d.t.Helper()
	term, err := d.Lead(d.t.Context(), "me", rig.Patience)
	must(d.t, err)
	claimed, _, err := d.Claim(d.t.Context(), term, redisLane, anyDue)
	must(d.t, err)
	var outcomes []delay.Outcome
	for _, m := range claimed {
		if string(m.Payload) != "body" {
			d.t.Errorf("claimed the payload %q", m.Payload)
		}
		outcomes = append(outcomes, delay.Outcome{ID: m.ID, Fate: fate})
	}
	return term, outcomes
}

func (d *damagedShard) expectLanes(want ...delay.LaneInfo) {
	d.t.Helper()
	lanes, err := d.Lanes(d.t.Context())
	must(d.t, err)
	if !slices.Equal(lanes, want) {
		d.t.Fatalf("the lanes are %+v, want %+v", lanes, want)
	}
}

func withByte(text string, at int, b byte) string { return text[:at] + string([]byte{b}) + text[at+1:] }

func damageToRecord(change func(string) string) func(*damagedShard) {
	return func(d *damagedShard) { d.rewrite(change) }
}

var redisDamages = map[string]struct {
	damage func(*damagedShard)
	remark string // of the parked victim, or "" if all three can be delivered
}{
	"no record":         {(*damagedShard).drop, "only be cancelled"},
	"an empty record":   {damageToRecord(func(string) string { return "" }), "only be cancelled"},
	"a short record":    {damageToRecord(func(r string) string { return r[:5] }), "record in Redis"},
	"text for a record": {damageToRecord(func(string) string { return "written by hand" }), "record in Redis"},
	"no payload":        {damageToRecord(func(r string) string { return r[:len(r)-4] }), "payload in Redis"},
	"a short payload":   {damageToRecord(func(r string) string { return r[:len(r)-2] }), "payload in Redis"},
	"a long payload":    {damageToRecord(func(r string) string { return r + "x" }), "payload in Redis"},
	"a record with another queue": {
		damageToRecord(func(r string) string { return withByte(r, 1, r[1]+1) }), "can be retried",
	},
	"a record with another level": {
		damageToRecord(func(r string) string { return withByte(r, 9, 7) }), "can be retried",
	},
	"a record with another time": {
		damageToRecord(func(r string) string { return withByte(r, 10, 25) }), "can be retried",
	},
	"a second item": {func(d *damagedShard) {
		d.rewritePage(func(p string) string { return p[:30] + withByte(p[30:49], 6, 15) + p[30:] })
	}, ""},
	"a long page":     {func(d *damagedShard) { d.rewritePage(func(p string) string { return p + "x" }) }, ""},
	"a short summary": {func(d *damagedShard) { d.overwrite("summaries", "x") }, ""},
	"a short name":    {func(d *damagedShard) { d.overwrite("lane-names", "x") }, ""},
	"text for counts": {func(d *damagedShard) { d.overwrite("tallies", "x") }, ""},
	"a long bucket": {func(d *damagedShard) {
		d.overwrite("buckets", d.redis.HVals(d.t.Context(), d.key("buckets")).Val()[0]+"x")
	}, ""},
	"a lane that is none": {func(d *damagedShard) {
		must(d.t, d.redis.HSet(d.t.Context(), d.key("summaries"), "x", "y").Err())
	}, ""},
}

func TestRedisDamageHoldsUpNothingElse(t *testing.T) {
	server := rig.StartRedis(t, "appendfsync no")
	firstReads := map[string]func(*damagedShard) []delay.Entry{
		"a claim":       nil,
		"a scan":        func(d *damagedShard) []delay.Entry { return d.scan(delay.Filter{}) },
		"a scan by key": func(d *damagedShard) []delay.Entry { return d.scan(delay.Filter{Key: "k"}) },
	}
	for name, c := range redisDamages {
		for reader, read := range firstReads {
			t.Run(fmt.Sprint(name, ", met by ", reader), func(t *testing.T) {
				d := newDamagedShard(t, server)
				c.damage(d)
				if read != nil {
					if found := read(d); len(found) != 3 {
						t.Fatalf("found %+v, want three", found)
					}
				}
				term, outcomes := d.claim(delay.Remove)
				must(t, d.Settle(t.Context(), term, outcomes))
				if c.remark == "" && len(outcomes) == 3 {
					d.expectLanes()
					return
				}
				d.expectLanes(delay.LaneInfo{Lane: redisLane, Parked: 1})
				left := d.scan(delay.Filter{})
				if len(outcomes) != 2 || c.remark == "" || left[0].ID != d.victim ||
					!strings.Contains(left[0].Remark, c.remark) {
					t.Fatalf("delivered %v and left %+v", outcomes, left)
				}
				_, err := d.Store.(delay.ConditionalEditor).EditIf(t.Context(), left[0], delay.Change{Cancel: true})
				must(t, err)
				d.expectLanes()
			})
		}
	}
}

func TestRedisDamageDuringAFlightOrToACopy(t *testing.T) {
	server := rig.StartRedis(t, "appendfsync no")
	garble := func(string) string { return "?" }
	t.Run("in flight, and delivered", func(t *testing.T) {
		d := newDamagedShard(t, server)
		term, outcomes := d.claim(delay.Remove)
		d.rewrite(garble)
		must(t, d.Settle(t.Context(), term, outcomes))
		d.expectLanes()
	})
	t.Run("in flight, and refused", func(t *testing.T) {
		d := newDamagedShard(t, server)
		term, outcomes := d.claim(delay.Remove)
		outcomes[1].Fate = delay.Park
		d.rewrite(garble)
		must(t, d.Settle(t.Context(), term, outcomes))
		if _, err := d.Get(t.Context(), d.victim); !strings.Contains(fmt.Sprint(err), "list its topic") {
			t.Fatalf("reading it: %v", err)
		}
		if left := d.scan(delay.Filter{}); len(left) != 1 || left[0].State != delay.Parked || !left[0].MaybeSent {
			t.Fatalf("left %+v", left)
		}
		_, err := d.Edit(t.Context(), d.victim, delay.Change{Cancel: true})
		must(t, err)
		if found := d.scan(delay.Filter{Key: "k"}); len(found) > 0 { // its position is still in the index
			t.Errorf("its lost key finds %+v", found)
		}
		d.expectLanes()
	})
	t.Run("a copy", func(t *testing.T) {
		d := newDamagedShard(t, server)
		term, outcomes := d.claim(delay.Keep)
		must(t, d.Settle(t.Context(), term, outcomes))
		d.rewrite(garble)
		d.overwrite("summaries", "x")
		for i := range outcomes {
			outcomes[i].Fate = delay.Remove
		}
		d.expectLanes(delay.LaneInfo{Lane: redisLane, Unconfirmed: 3})
		must(t, d.Store.(delay.CopyKeeper).Resolve(t.Context(), term, outcomes))
		if left := d.scan(delay.Filter{State: delay.UnconfirmedCopy}); len(left) != 1 {
			t.Fatalf("left %+v", left)
		}
		must(t, d.Store.(delay.CopyKeeper).Resolve(t.Context(), term, outcomes))
		d.expectLanes()
	})
}
