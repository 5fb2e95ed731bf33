package delay

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// stampSeparator comes between the sink's remark on a copy and the time of the broker's answer.
// Storing that time keeps a restart from making the copy last longer.
const stampSeparator = "; kept since "

func stampRemark(remark string, at time.Time) string {
	return remark + stampSeparator + at.UTC().Format("2006-01-02T15:04:05.000Z")
}

// splitRemark is the reverse of stampRemark. A remark without a time counts as very old.
func splitRemark(stamped string) (remark string, at time.Time) {
	i := strings.LastIndex(stamped, stampSeparator)
	if i < 0 {
		return stamped, time.Time{}
	}
	at, _ = time.Parse(time.RFC3339, stamped[i+len(stampSeparator):])
	return stamped[:i], at
}

// ledger lists the unconfirmed copies in one scheduler's store, so that watching them needs no
// reads. It does no I/O, and needs the group's lock.
type ledger struct {
	cfg *Config
	// byRemark groups the copies that share a fate. Each group is in order of expiry.
	byRemark map[string][]keptCopy
	ids      map[ID]bool
	bytes    int64
}

// keptCopy has its times as uptimes.
type keptCopy struct {
	id       ID
	bytes    int64
	answered time.Duration // or later
	expires  time.Duration
}

// resolution is what is to become of some copies.
type resolution struct {
	outcomes                []Outcome
	confirmed, resent       int64
	expired, overBudget     int64
	lastResent, lastGivenUp string // remarks
}

func (l *ledger) add(id ID, size int, stamped string, now instant) {
	if l.ids[id] {
		return
	}
	if l.ids == nil {
		l.ids = map[ID]bool{}
		l.byRemark = map[string][]keptCopy{}
	}
	remark, at := splitRemark(stamped)
	age := min(max(now.wall.Sub(at), 0), l.cfg.KeepUnconfirmed)
	c := keptCopy{
		id: id, bytes: int64(size) + copyOverhead, answered: now.up, expires: now.up + l.cfg.KeepUnconfirmed - age,
	}
	l.byRemark[remark] = append(l.byRemark[remark], c)
	l.ids[id] = true
	l.charge(c.bytes)
}

// sort restores the order of expiry, after copies have been added as the store lists them.
func (l *ledger) sort() {
	for _, copies := range l.byRemark {
		slices.SortStableFunc(copies, func(a, b keptCopy) int { return cmp.Compare(a.expires, b.expires) })
	}
}

func (l *ledger) clear() {
	l.charge(-l.bytes)
	l.ids = nil
	l.byRemark = nil
}

func (l *ledger) charge(bytes int64) {
	g := l.cfg.Group
	if l.bytes > 0 {
		g.keepers--
	}
	l.bytes += bytes
	g.copyBytes += bytes
	if l.bytes > 0 {
		g.keepers++
	}
}

// overBudget reports whether the group keeps too many bytes, and this ledger has at least the average.
func (l *ledger) overBudget() bool {
	g := l.cfg.Group
	return g.copyBytes > l.cfg.KeepUnconfirmedBytes && l.bytes*int64(g.keepers) >= g.copyBytes
}

// takeResolved removes up to resolveBatch copies that are safe, must be sent again, or are given up.
func (l *ledger) takeResolved(confirmer Confirmer, now instant) (r resolution) {
	for remark := range l.byRemark {
		for len(l.byRemark[remark]) > 0 && len(r.outcomes) < resolveBatch {
			oldest := l.byRemark[remark][0]
			fate := confirmer.Confirm(remark, oldest.answered)
			if fate == Keep && now.up < oldest.expires {
				break
			}
			switch fate {
			case Remove:
				r.confirmed++
			case Return:
				r.resent++
				r.lastResent = remark
			default:
				fate = Remove
				r.expired++
				r.lastGivenUp = remark
			}
			r.outcomes = append(r.outcomes, Outcome{ID: l.pop(remark), Fate: fate})
		}
	}
	for len(r.outcomes) < resolveBatch && l.overBudget() {
		r.lastGivenUp = l.oldestRemark()
		r.overBudget++
		r.outcomes = append(r.outcomes, Outcome{ID: l.pop(r.lastGivenUp), Fate: Remove})
	}
	return r
}

func (l *ledger) oldestRemark() (oldest string) {
	expires := time.Duration(never)
	for remark, copies := range l.byRemark {
		if copies[0].expires <= expires {
			oldest = remark
			expires = copies[0].expires
		}
	}
	return oldest
}

// pop removes the oldest copy with a remark.
func (l *ledger) pop(remark string) ID {
	copies := l.byRemark[remark]
	l.byRemark[remark] = copies[1:]
	if len(copies) == 1 {
		delete(l.byRemark, remark)
	}
	delete(l.ids, copies[0].id)
	l.charge(-copies[0].bytes)
	return copies[0].id
}
