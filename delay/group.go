package delay

import (
	"slices"
	"sync"
	"time"
)

// Group is what the schedulers of one process share: the byte budgets, and what they have
// learnt of the brokers. Its schedulers must use the same [Clock]. The zero value is ready to use.
type Group struct {
	mu sync.Mutex // also guards the state of every scheduler in the group

	brokers map[string]*broker
	bytes   int // in flight, to all brokers

	// refusedAccounts has the accounts whose messages are parked at their first refusal, each with the
	// uptime of its last.
	refusedAccounts map[account]time.Duration

	copyBytes int64
	keepers   int // the schedulers that keep any copy
}

// account is a sender, on one topic of one broker.
type account struct{ broker, topic, sender string }

func (g *Group) broker(name string) *broker {
	if g.brokers == nil {
		g.brokers = map[string]*broker{}
	}
	if g.brokers[name] == nil {
		g.brokers[name] = &broker{direct: budget{limit: brokerBytes}, detours: budget{limit: detourBytes}}
	}
	return g.brokers[name]
}

// budget limits the bytes in flight for one broker. Run queues get it first come, first served,
// so a busy shard cannot starve the others.
type budget struct {
	limit   int
	bytes   int
	waiting []*runQueue
}

// hasRoom is always true for a budget with nothing in flight, even if frozen brokers hold all the rest.
func (g *Group) hasRoom(b *budget) bool {
	return b.bytes == 0 || b.bytes+turnBytes <= b.limit && g.bytes+turnBytes <= totalBytes
}

// charge adds to the bytes in flight. A negative number gives bytes back.
func (g *Group) charge(b *budget, bytes int) {
	allWereFull := g.bytes+turnBytes > totalBytes
	b.bytes += bytes
	g.bytes += bytes
	if bytes >= 0 {
		return
	}
	b.wakeFirst()
	if allWereFull {
		for _, other := range g.brokers {
			other.direct.wakeFirst()
			other.detours.wakeFirst()
		}
	}
}

// join adds q to the waiting list, and reports whether it is first there.
func (b *budget) join(q *runQueue) bool {
	if !slices.Contains(b.waiting, q) {
		b.waiting = append(b.waiting, q)
	}
	return b.waiting[0] == q
}

func (b *budget) leave(q *runQueue) {
	i := slices.Index(b.waiting, q)
	if i < 0 {
		return
	}
	b.waiting = slices.Delete(b.waiting, i, i+1)
	if i == 0 {
		b.wakeFirst()
	}
}

func (b *budget) wakeFirst() {
	if len(b.waiting) > 0 {
		signal(b.waiting[0].wakeLoop)
	}
}

func (g *Group) noteRefused(a account, now instant) {
	if g.refusedAccounts == nil || len(g.refusedAccounts) >= maxRefusedAccounts {
		g.refusedAccounts = map[account]time.Duration{} // a forgotten one delays its lanes once more
	}
	g.refusedAccounts[a] = now.up
}

func (g *Group) isRefused(a account, now instant) bool {
	last, ok := g.refusedAccounts[a]
	return ok && now.up-last < refusalMemory
}
