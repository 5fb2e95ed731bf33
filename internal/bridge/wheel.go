package bridge

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

const (
	// wheelTopic is where a 5.x broker logs its timers. A record stays there after its timer has ended.
	wheelTopic = "rmq_sys_wheel_timer"

	// propertySlot is when the tick begins in which a timer is due.
	propertySlot = "TIMER_OUT_MS"
	// propertyRecalls is on the record of a recall.
	propertyRecalls = "TIMER_DEL_UNIQKEY"
	// propertyRolled is on the further records that a distant timer gets, one every two days.
	propertyRolled = "TIMER_ROLL_TIMES"
)

// recall ends the timers of one slot that have a UNIQ_KEY. Some brokers put the topic and a plus in front of that.
type recall struct {
	slot int64
	key  string
}

// wheel is one reading of a broker's timers.
type wheel struct {
	vitals
	queue      Queue
	first, end int64
	tick       int64 // in milliseconds

	recalls map[recall]bool
	// rolled has the timers with more than one record. It says whether one of those has been visited.
	rolled map[fingerprint]bool
}

// readWheel reads the records twice, since a recall follows its timer.
func (r *delayReader) readWheel(ctx context.Context, q Queue) error {
	w, err := r.openWheel(ctx, q)
	if w == nil {
		return err
	}
	firstLive := w.end
	err = r.scan(ctx, w.queue, w.first, w.end, func(m *message) error {
		timer, slot := w.timerOf(m)
		switch key := m.Properties.Get(propertyRecalls); {
		case timer == nil:
			return nil
		case key != "":
			w.recalls[recall{slot, strings.Clone(key)}] = true
			return nil
		case timer.rolled:
			w.rolled[timer.fingerprint()] = false
		}
		firstLive = min(firstLive, m.QueueOffset)
		return nil
	})
	if err != nil {
		return err
	}
	return r.scan(ctx, w.queue, firstLive, w.end, func(m *message) error {
		timer, slot := w.timerOf(m)
		if timer == nil || m.Properties.Get(propertyRecalls) != "" || w.isRepeat(timer) {
			return nil
		}
		timer.recalled = w.recalls[recall{slot, timer.ID}] || w.recalls[recall{slot, timer.Topic + "+" + timer.ID}]
		return r.visit(ctx, timer)
	})
}

// openWheel returns nil if there is nothing to read.
func (r *delayReader) openWheel(ctx context.Context, q Queue) (*wheel, error) {
	if v, err := r.from.vitals(ctx, q); err != nil || !v.hasWheel {
		return nil, err
	}
	w := &wheel{
		queue: Queue{Topic: wheelTopic, Broker: q.Broker}, recalls: map[recall]bool{}, rolled: map[fingerprint]bool{},
	}
	var err error
	if w.first, w.end, err = r.from.bounds(ctx, w.queue, 0); err != nil {
		return nil, err
	}
	config, err := r.from.ask(ctx, q, codec.NewRequest(codec.GetBrokerConfig), "a request for its settings")
	if err != nil {
		return nil, err
	}
	if strings.EqualFold(settingOf(config, "timerRocksDBEnable"), "true") {
		r.gap("%s keeps its timers in RocksDB, where they cannot be listed, so the bridge must wait them out", q.Broker)
		return nil, nil
	}
	if w.tick, err = strconv.ParseInt(settingOf(config, "timerPrecisionMs"), 10, 32); err != nil {
		w.tick = time.Second.Milliseconds()
	}
	// Asked again after the end is known, so that unqueued counts back from that end or a later one.
	if w.vitals, err = r.from.vitals(ctx, q); err != nil {
		return nil, err
	}
	return w, nil
}

func settingOf(config *codec.Command, name string) string {
	for line := range strings.Lines(string(config.Body)) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// timerOf returns nil for a record that the broker has finished with.
func (w *wheel) timerOf(m *message) (timer *waiting, slot int64) {
	slot, err := m.Properties.Int64(propertySlot)
	if err != nil || slot <= w.firedUpTo && m.QueueOffset < w.end-w.unqueued {
		return nil, 0
	}
	timer = newWaiting(m, w.queue.Broker, KindTimer, w.due(m, slot))
	timer.firesAt = w.earliest(slot)
	timer.rolled = m.Properties.Get(propertyRolled) != ""
	return timer, slot
}

// due returns the time that was asked for. If that is not known, it returns the end of the slot, which is no earlier.
func (w *wheel) due(m *message, slot int64) int64 {
	latest := slot + w.tick
	asked := latest
	if seconds, err := m.Properties.Int64(compat.PropertyDelaySeconds); err == nil {
		asked = m.StoreTime + seconds*1000
	} else if millis, err := m.Properties.Int64(compat.PropertyDelayMillis); err == nil {
		asked = m.StoreTime + millis
	} else if at, err := m.Properties.Int64(compat.PropertyDeliverAt); err == nil {
		return at
	}
	if asked < slot {
		return latest
	}
	return min(asked, latest)
}

// isRepeat reports a further record of a timer that has been visited.
func (w *wheel) isRepeat(timer *waiting) bool {
	if len(w.rolled) == 0 {
		return false
	}
	key := timer.fingerprint()
	visited, isRolled := w.rolled[key]
	if isRolled {
		w.rolled[key] = true
	}
	return visited && timer.rolled
}
