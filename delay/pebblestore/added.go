package pebblestore

import "github.com/tminus-mq/tminus/delay"

// recentIDs is how far behind the highest an id may arrive, and still be spared a look-up.
const recentIDs = 1 << 14

// addedIDs spares nearly every addition the look-up for a repeat. Ids rise, though not
// strictly when several connections send at once.
type addedIDs struct {
	highest delay.ID // no held message has a higher one
	// The ids above floor are all in recent, each at its sequence number modulo the length.
	floor  delay.ID
	recent [recentIDs]delay.ID
}

func (a *addedIDs) reset(highest delay.ID) {
	a.highest = highest
	a.floor = highest
}

func (a *addedIDs) mayHave(id delay.ID) bool {
	return id <= a.floor || a.recent[id.Sequence()%recentIDs] == id
}

func (a *addedIDs) note(id delay.ID) {
	if id > a.floor {
		place := &a.recent[id.Sequence()%recentIDs]
		a.highest = max(a.highest, id)
		a.floor = max(a.floor, min(*place, id))
		*place = max(*place, id)
	}
}
