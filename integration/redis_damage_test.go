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

func (d *damagedShard) field() string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(d.victim)))
}

func (d *damagedShard) drop(parts ...string) {
	for _, part := range parts {
		must(d.t, d.redis.HDel(d.t.Context(), d.key(part), d.field()).Err())
	}
}

func (d *damagedShard) rewrite(part string, change func(string) string) {
	value, err := d.redis.HGet(d.t.Context(), d.key(part), d.field()).Result()
	must(d.t, err)
	must(d.t, d.redis.HSet(d.t.Context(), d.key(part), d.field(), change(value)).Err())
}

// overwrite gives every field of a hash the same value.
func (d *damagedShard) overwrite(part, value string) {
	for _, field := range d.redis.HKeys(d.t.Context(), d.key(part)).Val() {
		must(d.t, d.redis.HSet(d.t.Context(), d.key(part), field, value).Err())
	}
}

// listAgain has the lane list a changed form of the victim's place too.
func (d *damagedShard) listAgain(change func(place string) string) {
	place := d.redis.ZRange(d.t.Context(), d.key("waiting"), 1, 1).Val()[0]
	must(d.t, d.redis.ZAdd(d.t.Context(), d.key("waiting"), redis.Z{Member: change(place)}).Err())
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

// withDue returns a place, or the start of an entry, with the last byte of the due time changed.
func withDue(place string, due byte) string {
	return place[:len(place)-9] + string([]byte{due}) + place[len(place)-8:]
}

var redisDamages = map[string]struct {
	damage func(*damagedShard)
	remark string // of the parked victim, or "" if all three can be delivered
}{
	"no entry":     {func(d *damagedShard) { d.drop("entries") }, "can be retried"},
	"no payload":   {func(d *damagedShard) { d.drop("payloads") }, "payload in Redis"},
	"only a place": {func(d *damagedShard) { d.drop("entries", "payloads") }, "only be cancelled"},
	"a short payload": {func(d *damagedShard) {
		d.rewrite("payloads", func(p string) string { return p[:2] })
	}, "payload in Redis"},
	"a short entry": {func(d *damagedShard) {
		d.rewrite("entries", func(e string) string { return e[:len(e)-3] })
	}, "entry in Redis"},
	"text for an entry": {func(d *damagedShard) {
		d.rewrite("entries", func(string) string { return "written by hand" })
	}, "entry in Redis"},
	"an entry with another time": {func(d *damagedShard) {
		d.rewrite("entries", func(e string) string { return withDue(e[:42], 25) + e[42:] })
	}, "entry in Redis"},
	"an entry with another topic": {func(d *damagedShard) {
		d.rewrite("entries", func(e string) string { return strings.Replace(e, "orders", "ordres", 1) })
	}, "entry in Redis"},
	"an entry with a broken lane": {func(d *damagedShard) {
		d.rewrite("entries", func(e string) string { return e[:4] + "\x7f" + e[5:] })
	}, "entry in Redis"},
	"a second place":  {func(d *damagedShard) { d.listAgain(func(p string) string { return withDue(p, 15) }) }, ""},
	"a long place":    {func(d *damagedShard) { d.listAgain(func(p string) string { return p + "x" }) }, ""},
	"a short summary": {func(d *damagedShard) { d.overwrite("lanes", "x") }, ""},
	"text for counts": {func(d *damagedShard) { d.overwrite("tallies", "x") }, ""},
	"a lane that is none": {func(d *damagedShard) {
		must(d.t, d.redis.HSet(d.t.Context(), d.key("lanes"), "x", "y").Err())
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
	t.Run("in flight", func(t *testing.T) {
		d := newDamagedShard(t, server)
		term, outcomes := d.claim(delay.Remove)
		d.rewrite("entries", garble)
		must(t, d.Settle(t.Context(), term, outcomes))
		if _, err := d.Get(t.Context(), d.victim); !strings.Contains(fmt.Sprint(err), "list its topic") {
			t.Fatalf("reading it: %v", err)
		}
		if left := d.scan(delay.Filter{}); len(left) != 1 || left[0].State != delay.Parked || !left[0].MaybeSent {
			t.Fatalf("left %+v", left)
		}
		_, err := d.Edit(t.Context(), d.victim, delay.Change{Due: 50, Level: redisLane.Level})
		must(t, err)
		if found := d.scan(delay.Filter{Key: "k"}); len(found) > 0 { // its old place is still in the index
			t.Errorf("its lost key finds %+v", found)
		}
		term, outcomes = d.claim(delay.Remove)
		must(t, d.Settle(t.Context(), term, outcomes))
		d.expectLanes()
	})
	t.Run("a copy", func(t *testing.T) {
		d := newDamagedShard(t, server)
		term, outcomes := d.claim(delay.Keep)
		must(t, d.Settle(t.Context(), term, outcomes))
		d.rewrite("copies", garble)
		d.overwrite("copy-lanes", "x")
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
