package redisstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tminus-mq/tminus/delay"
)

// The upgrade from format 1
//
// [Open] fences each shard (open.lua), so that no replica of format 1 can change it again. The shard is
// in use from then on. Its messages move over a few at a time, each in one script that deletes the
// old form and writes the new one. A call first moves those that it needs, and every process moves the
// rest in the background. So the upgrade can be cut short anywhere, and any start goes on with it.

const (
	upgradeMessages = 128
	upgradeBytes    = 1 << 20
	upgradeRetry    = time.Second
)

// startUpgrade is called when Redis says that the shard may have messages in format 1.
func (s *shard) startUpgrade() {
	if !s.upgrading.Swap(true) {
		select {
		case s.db.upgradeWanted <- struct{}{}:
		default:
		}
	}
}

func (db *DB) upgradeInBackground(ctx context.Context) {
	for {
		select {
		case <-db.upgradeWanted:
			db.upgradeShards(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// upgradeShards starts at a random shard, so that replicas seldom work on the same one.
func (db *DB) upgradeShards(ctx context.Context) {
	db.opts.Logger.Info("upgrading the schedule from format 1; replicas of that format can no longer use it")
	first := rand.IntN(len(db.shards))
	for _, s := range slices.Concat(db.shards[first:], db.shards[:first]) {
		for ignoreLoss(s.upgradeAll(ctx)) != nil { // the schedulers report an outage
			if !db.pause(ctx, upgradeRetry) {
				return
			}
		}
	}
	db.opts.Logger.Info("the schedule is upgraded")
}

func (s *shard) upgradeAll(ctx context.Context) error {
	for s.upgrading.Load() {
		reply, err := s.run(ctx, upgradeNextScript, upgradeMessages)
		switch {
		case err != nil:
		case len(reply) == 0:
			s.upgrading.Store(false)
		case reply[0] == "places":
			err = s.upgrade(ctx, oldMessagesAt(reply[1:]))
		default:
			err = s.upgrade(ctx, oldMessagesOf(reply[1:]))
		}
		if err != nil {
			return fmt.Errorf("upgrade shard %d: %w", s.number, err)
		}
	}
	return nil
}

func (s *shard) upgradeIDs(ctx context.Context, ids []delay.ID) error {
	if !s.upgrading.Load() {
		return nil
	}
	fields := make([]string, len(ids))
	for i, id := range ids {
		fields[i] = idText(id)
	}
	return s.upgrade(ctx, oldMessagesOf(fields))
}

// upgradeLane moves what a claim could take, and one more, whose due time the claim reports.
func (s *shard) upgradeLane(ctx context.Context, lane delay.Lane, w delay.Window) error {
	if !s.upgrading.Load() {
		return nil
	}
	name := string(appendLane(nil, lane))
	places, err := s.oldMembers(ctx, "waiting", name, name+oldPosition(w.After), w.Messages+1)
	if err != nil {
		return err
	}
	return s.upgrade(ctx, oldMessagesAt(places))
}

// upgradeMatches moves what a scan could find. Unless that is a few messages with one key, it moves all.
func (s *shard) upgradeMatches(ctx context.Context, f delay.Filter) error {
	if !s.upgrading.Load() || f.Key == "" {
		return s.upgradeAll(ctx)
	}
	key := string(be.AppendUint32(nil, uint32(len(f.Key)))) + f.Key
	members, err := s.oldMembers(ctx, "old-index", key, key, maxPage)
	if err != nil {
		return err
	}
	if len(members) == maxPage {
		return s.upgradeAll(ctx)
	}
	for i, member := range members {
		members[i] = oldIDOf(member)
	}
	return s.upgrade(ctx, oldMessagesOf(members))
}

// oldMembers returns the first members of a sorted set that have a prefix, and come after some text.
func (s *shard) oldMembers(ctx context.Context, part, prefix, after string, most int) ([]string, error) {
	var members *redis.StringSliceCmd
	if err := s.pipeline(ctx, func(pipe redis.Pipeliner) {
		members = pipe.ZRangeByLex(ctx, s.key(part),
			&redis.ZRangeBy{Min: "(" + after, Max: "(" + prefix + "\xFF", Count: int64(most)})
	}); err != nil {
		return nil, err
	}
	return members.Val(), nil
}

// upgrade moves those of the messages that are still in format 1.
func (s *shard) upgrade(ctx context.Context, messages []oldMessage) error {
	for attempts := 0; len(messages) > 0; attempts++ {
		if attempts == maxAttempts {
			return fmt.Errorf("%w: messages of format 1 cannot be moved", errDamaged)
		}
		p, count, err := s.planUpgrade(ctx, messages[:min(len(messages), upgradeMessages)])
		done := err == nil && len(p.oldIDs) == 0
		if err == nil && !done {
			done, err = s.write(ctx, p)
		}
		if err != nil {
			return err
		}
		if done {
			messages = messages[count:]
			attempts = 0
		}
	}
	return nil
}

// planUpgrade returns a plan for the first of the messages, and how many it covers.
func (s *shard) planUpgrade(ctx context.Context, messages []oldMessage) (p *plan, count int, err error) {
	messages = slices.Clone(messages)
	if err := s.readOldEntries(ctx, messages); err != nil {
		return nil, 0, err
	}
	var left []oldMessage
	for bytes := 0; count < len(messages) && bytes < upgradeBytes; count++ {
		if m := messages[count]; m.isLeft() {
			left = append(left, m)
			bytes += m.Size
		}
	}
	p = s.newPlan()
	if len(left) == 0 {
		return p, count, nil
	}
	ids := make([]delay.ID, len(left))
	for i := range left {
		ids[i] = parseID(left[i].field)
	}
	records, err := s.readRecords(ctx, ids, false)
	if err == nil {
		err = s.readOldPayloads(ctx, left)
	}
	if err != nil {
		return nil, 0, err
	}
	added := map[delay.ID]bool{} // damage can list a message twice
	for i := range left {
		p.oldIDs = append(p.oldIDs, left[i].field)
		p.oldPlaces = append(p.oldPlaces, left[i].place)
		m, ok := left[i].message()
		if !ok || !records[i].isAbsent() || added[m.ID] {
			continue
		}
		added[m.ID] = true
		p.add(m)
		if m.State == delay.Parked {
			p.land(m.ID)
		}
	}
	return p, count, nil
}

func (s *shard) readLanesOfBothFormats(ctx context.Context) (lanes []delay.LaneInfo, damaged []string, err error) {
	reply, err := s.run(ctx, upgradeLanesScript)
	if err != nil {
		return nil, nil, err
	}
	count, err := leadingNumber(reply)
	if err != nil {
		return nil, nil, err
	}
	lanes, damaged = parseSummaries(asMap(reply[1 : 1+count]))
	index := map[delay.Lane]int{}
	for i, l := range lanes {
		index[l.Lane] = i
	}
	for name, summary := range asMap(reply[1+count:]) {
		old, ok := parseOldSummary(name, summary)
		i, known := index[old.Lane]
		switch {
		case !ok || old.Held+old.Parked == 0:
		case !known:
			lanes = append(lanes, old)
		default:
			if old.Held > 0 && (lanes[i].Held == 0 || old.Head < lanes[i].Head) {
				lanes[i].Head = old.Head
			}
			lanes[i].Held += old.Held
			lanes[i].Parked += old.Parked
		}
	}
	return lanes, damaged, nil
}

func asMap(pairs []string) map[string]string {
	values := make(map[string]string, len(pairs)/2)
	for pair := range slices.Chunk(pairs, 2) {
		values[pair[0]] = pair[1]
	}
	return values
}
