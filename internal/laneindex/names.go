package laneindex

import (
	"cmp"
	"math"

	"github.com/RaduBerinde/btreemap"

	"github.com/tminus-mq/tminus/delay"
)

// key is a lane with numbers for its names, so that it has no pointers. The empty name is number 0.
type key struct {
	broker, topic uint64
	queue, level  int32
}

// unknownName is the number of every name that is not in use.
const unknownName = math.MaxUint64

func compareKeys(a, b key) int {
	return cmp.Or(cmp.Compare(a.broker, b.broker), cmp.Compare(a.topic, b.topic),
		cmp.Compare(a.queue, b.queue), cmp.Compare(a.level, b.level))
}

// nameTexts finds a name by its number. It can be cloned at no cost.
type nameTexts = btreemap.BTreeMap[uint64, string]

func (k key) lane(texts *nameTexts) delay.Lane {
	_, broker, _ := texts.Get(k.broker)
	_, topic, _ := texts.Get(k.topic)
	return delay.Lane{Broker: broker, Topic: topic, Queue: k.queue, Level: int(k.level)}
}

// names numbers the brokers and topics that lanes have.
type names struct {
	uses  map[string]nameUse
	texts *nameTexts
	last  uint64
}

type nameUse struct {
	number uint64
	lanes  int
}

func newNames() names {
	return names{uses: map[string]nameUse{}, texts: btreemap.New[uint64, string](treeDegree, cmp.Compare[uint64])}
}

func (n *names) key(l delay.Lane) key {
	return key{broker: n.number(l.Broker), topic: n.number(l.Topic), queue: l.Queue, level: int32(l.Level)}
}

func (n *names) number(name string) uint64 {
	if name == "" {
		return 0
	}
	return cmp.Or(n.uses[name].number, unknownName)
}

// count adds a lane to the uses of its names, or with -1 takes it away.
func (n *names) count(l delay.Lane, change int) {
	for _, name := range [...]string{l.Broker, l.Topic} {
		use, known := n.uses[name]
		if !known {
			n.last++
			use.number = n.last
			n.texts.ReplaceOrInsert(use.number, name)
		}
		use.lanes += change
		n.uses[name] = use
		if use.lanes == 0 {
			delete(n.uses, name)
			n.texts.Delete(use.number)
		}
	}
}
