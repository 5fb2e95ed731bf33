package bridge

import (
	"math"
	"slices"
	"sort"
)

// maxMarks spaces the marks of a billion messages at about half of their age.
const maxMarks = 64

// mark says where the copy of one message lies.
type mark struct {
	Source int64 `json:"s"`
	Target int64 `json:"t"`
}

// marks rise in both offsets, and end with the lane's latest copy. Each later message
// has a copy after the mark of an earlier one.
type marks []mark

// add drops an old mark if it must: the one that leaves the smallest hole for its age,
// so that the search for a group's place is shorter than its lag.
func (m *marks) add(latest mark) {
	all := append(*m, latest)
	if len(all) > maxMarks {
		drop, least := 0, math.Inf(1)
		for i := 1; i < len(all)-1; i++ {
			hole := float64(all[i+1].Source-all[i-1].Source) / float64(latest.Source-all[i+1].Source+1)
			if hole < least {
				drop = i
				least = hole
			}
		}
		all = slices.Delete(all, drop, drop+1)
	}
	*m = all
}

// last returns the latest mark, or one that lies before every message.
func (m marks) last() mark {
	if len(m) == 0 {
		return mark{-1, -1}
	}
	return m[len(m)-1]
}

// around returns the marks on either side of a source offset that is not past the last:
// the first copy of it, or of the next message that has one, lies between them.
func (m marks) around(source int64) (before, after mark) {
	i := sort.Search(len(m), func(i int) bool { return m[i].Source >= source })
	if i == 0 || m[i].Source == source {
		return m[i], m[i]
	}
	return m[i-1], m[i]
}

// sourceAt returns a source offset below which every copy lies before a target offset.
func (m marks) sourceAt(target int64) int64 {
	i := sort.Search(len(m), func(i int) bool { return m[i].Target >= target })
	before := m[:i].last()
	if i > 0 && i < len(m) && m[i].Source-before.Source == m[i].Target-before.Target {
		return before.Source + target - before.Target
	}
	return before.Source + 1
}

func (m marks) ascend(next int64) bool {
	for i, this := range m {
		if previous := m[:i].last(); this.Source <= previous.Source || this.Target <= previous.Target {
			return false
		}
	}
	return m.last().Source < next
}
