package delay

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// MaxLevels bounds a table, and so the lanes that one queue can have.
const MaxLevels = 1024

const day = 24 * time.Hour

// Levels is a table of delays. Level 1 is the first. As in RocketMQ the entries
// need not ascend: operators append new ones so that old numbers keep their meaning.
type Levels []time.Duration

// DefaultLevels returns RocketMQ's 18.
func DefaultLevels() Levels {
	const s, m, h = time.Second, time.Minute, time.Hour
	return Levels{
		s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, h,
		2 * h,
	}
}

var units = []struct {
	suffix string
	size   time.Duration
}{{"d", day}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}}

// ParseLevels reads RocketMQ's messageDelayLevel syntax, such as "1s 5s 2m 1h 3d".
func ParseLevels(s string) (Levels, error) {
	items := strings.Fields(s)
	if len(items) == 0 {
		return nil, errors.New(`the level table is empty; write it like "1s 5s 10s 30s 1m"`)
	}
	if len(items) > MaxLevels {
		return nil, fmt.Errorf("the level table has %d levels, and the limit is %d", len(items), MaxLevels)
	}
	levels := make(Levels, len(items))
	for i, item := range items {
		var ok bool
		if levels[i], ok = parseLevel(item); !ok {
			return nil, fmt.Errorf(
				`level %d is %.40q; each level is a whole number and one of s, m, h, d, under 292 years, `+
					`with spaces between levels, like "1s 5s 2m"`, i+1, item)
		}
	}
	return levels, nil
}

func parseLevel(item string) (time.Duration, bool) {
	for _, unit := range units {
		if digits, ok := strings.CutSuffix(item, unit.suffix); ok {
			n, err := strconv.ParseInt(digits, 10, 64)
			return time.Duration(n) * unit.size, err == nil && n >= 0 && n <= int64(math.MaxInt64/unit.size)
		}
	}
	return 0, false
}

// String returns the table in the syntax of [ParseLevels].
func (l Levels) String() string {
	items := make([]string, len(l))
	for i, d := range l {
		for _, unit := range units {
			if d >= unit.size && d%unit.size == 0 || unit.size == time.Second {
				items[i] = strconv.FormatInt(int64(d/unit.size), 10) + unit.suffix
				break
			}
		}
	}
	return strings.Join(items, " ")
}

// Duration returns the delay of a level from 1 up. A level beyond the table means the last.
func (l Levels) Duration(level int) time.Duration { return l[min(level, len(l))-1] }

// Covering returns the level with the shortest delay that is at least d. If
// there is none it returns the last level, and false.
func (l Levels) Covering(d time.Duration) (level int, ok bool) {
	for i, candidate := range l {
		if candidate >= d && (level == 0 || candidate < l[level-1]) {
			level = i + 1
		}
	}
	if level == 0 {
		return len(l), false
	}
	return level, true
}
