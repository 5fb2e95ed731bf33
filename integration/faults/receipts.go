package faults

import "slices"

// The rules that only a group of consumers can break.
const (
	unfinished rule = "neither acknowledged nor dead-lettered"
	notHidden  rule = "taken within its invisible time"
	cameBack   rule = "received after its acknowledgement"
	overtaken  rule = "overtaken within its FIFO key"
)

// posting is a message for consumers. Its producer sends it once, and waits for the answer before the next.
type posting struct {
	key      string
	fifoKey  string
	accepted bool
}

// receipt is one delivery of a message, and what its consumer did with it. Times are in epoch milliseconds.
type receipt struct {
	key       string
	batch     int // the number of the receive
	place     int // in that batch
	call      span
	invisible int64

	change    answer
	changeTo  int64 // the invisible time that the change asked for
	ack       answer
	forwarded bool // its consumer has asked for a dead letter
}

// answer is a call about a receipt. The consumer has repeated it until a replica said yes or no.
type answer struct {
	began     int64 // the first try, or 0 if there was none
	last      span  // the try that was answered
	confirmed bool
}

// hiddenUntil returns the earliest time at which the message may be taken from this consumer.
func (r *receipt) hiddenUntil() int64 {
	first := r.call.from + r.invisible
	switch {
	case r.change.confirmed:
		return r.change.last.from + r.changeTo
	case r.change.began != r.change.last.from: // a try that got no answer may have taken effect
		return min(first, r.change.began+r.changeTo)
	}
	return first
}

// consumption is the history of one group.
type consumption struct {
	group    string
	ordered  bool
	receipts map[string][]*receipt // by key
	dead     map[string]int64      // when the broker first stored a dead letter, by key
}

// endedAt returns the earliest time at which the group may have finished with a message, or 0 if it has not.
func (c *consumption) endedAt(key string) int64 {
	at := c.dead[key]
	for _, r := range c.receipts[key] {
		if r.ack.confirmed && (at == 0 || r.ack.began < at) {
			at = r.ack.began
		}
	}
	return at
}

// owed returns the messages that have still to end. One whose send failed counts once it has been received.
func (c *consumption) owed(postings []*posting) (keys []string) {
	for _, p := range postings {
		if (p.accepted || len(c.receipts[p.key]) > 0) && c.endedAt(p.key) == 0 {
			keys = append(keys, p.key)
		}
	}
	return keys
}

// check is given the postings in the order of their sending.
func (c *consumption) check(postings []*posting, v verdict) {
	for _, key := range c.owed(postings) {
		v.add(unfinished, "%s in %s, with receipts %+v", key, c.group, c.copies(key))
	}
	sent := map[string]bool{}
	for _, p := range postings {
		sent[p.key] = true
	}
	for key := range c.receipts {
		if !sent[key] {
			v.add(altered, "%s received %q, which nobody sent", c.group, key)
		}
		c.checkHolders(key, v)
	}
	if c.ordered {
		c.checkKeys(postings, v)
	}
}

// checkHolders cannot know which of two deliveries was leased first, so it reports those that fit neither order.
func (c *consumption) checkHolders(key string, v verdict) {
	receipts := c.receipts[key]
	forwarded := slices.ContainsFunc(receipts, func(r *receipt) bool { return r.forwarded })
	for i, a := range receipts {
		for _, b := range receipts[:i] {
			if a.call.to < b.hiddenUntil() && b.call.to < a.hiddenUntil() {
				v.add(notHidden, "in %s, %+v and %+v", c.group, *b, *a)
			}
		}
		if at := c.dead[key]; at != 0 && at < a.hiddenUntil() && !forwarded {
			v.add(notHidden, "in %s, %+v became a dead letter at %d", c.group, *a, at)
		}
		for _, b := range receipts {
			if a.ack.confirmed && a.ack.last.to < b.call.from {
				v.add(cameBack, "in %s, %+v after %+v", c.group, *b, *a)
			}
		}
	}
}

// checkKeys requires that each earlier message of a FIFO key has ended, or is ahead in the same batch.
// A send that failed may be stored at any later time, so no other message has to wait for it.
func (c *consumption) checkKeys(postings []*posting, v verdict) {
	earlier := map[string][]string{}
	ended := map[string]int64{}
	for _, p := range postings {
		for _, r := range c.receipts[p.key] {
			isAhead := func(other *receipt) bool { return other.batch == r.batch && other.place < r.place }
			for _, key := range earlier[p.fifoKey] {
				if at := ended[key]; (at == 0 || at > r.call.to) && !slices.ContainsFunc(c.receipts[key], isAhead) {
					v.add(overtaken, "in %s, %s (ended at %d, with receipts %+v) by %+v",
						c.group, key, at, c.copies(key), *r)
					break
				}
			}
		}
		if p.accepted {
			earlier[p.fifoKey] = append(earlier[p.fifoKey], p.key)
			ended[p.key] = c.endedAt(p.key)
		}
	}
}

// copies returns a message's receipts in a form that prints.
func (c *consumption) copies(key string) (all []receipt) {
	for _, r := range c.receipts[key] {
		all = append(all, *r)
	}
	return all
}
