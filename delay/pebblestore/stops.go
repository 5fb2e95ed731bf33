package pebblestore

import (
	"encoding/binary"
	"fmt"

	"github.com/tminus-mq/tminus/delay"
)

// claimAhead is how far past the clock a scheduler's claim may reach, in milliseconds.
const claimAhead = 20

// stops is what the store knows of its unclean stops: crashes, and stops with flights unsettled.
//
// Flights live in memory, so that a claim needs no sync. After an unclean stop, any message that
// was waiting and due may have been sent. No message is rewritten to say so. A record instead holds
// the count of unclean stops before it was written, and the flag is worked out when it is read.
type stops struct {
	count   uint64
	horizon int64 // the latest due time that can have been claimed before one of them
	open    bool  // the store has not been closed cleanly since it was opened
}

// mayHaveCut reports whether an unclean stop may have cut short a flight of r.
func (s stops) mayHaveCut(r *record) bool {
	inLane := r.State == delay.Waiting || r.State == delay.InFlight
	return inLane && r.stops < s.count && r.Due <= s.horizon
}

func (s stops) encode() []byte {
	b := binary.AppendUvarint(nil, s.count)
	b = binary.BigEndian.AppendUint64(b, uint64(s.horizon))
	if s.open {
		return append(b, 1)
	}
	return append(b, 0)
}

func parseStops(value []byte) (stops, error) {
	d := decoder{b: value}
	s := stops{count: d.uvarint(), horizon: int64(d.fixed(8)), open: d.fixed(1) != 0}
	return s, d.err
}

// noteOpen counts the last stop if it was unclean. It needs the lanes.
func (s *Store) noteOpen() error {
	value, err := s.db.Read([]byte{stopsKey})
	if err != nil {
		return err
	}
	s.stops = stops{open: true} // format 1 does not say how it stopped
	if value != nil {
		if s.stops, err = parseStops(value); err != nil {
			return err
		}
	}
	if s.stops.open && s.lanes.Len() > 0 {
		now, err := s.opts.Now(s)
		if err != nil {
			return fmt.Errorf("read the schedule's clock: %w", err)
		}
		s.stops.count++
		s.stops.horizon = max(s.stops.horizon, delay.DueAt(now)+claimAhead)
	}
	return s.saveStops(true)
}

// noteClose records a clean stop, unless a flight was never settled or the disk is full.
func (s *Store) noteClose() error {
	if s.abandoned || len(s.flying) > 0 || !s.db.HasRoom() {
		return nil
	}
	return s.saveStops(false)
}

func (s *Store) saveStops(open bool) error {
	s.stops.open = open
	return s.write(0, func(tx *txn) error {
		tx.batch.Put([]byte{stopsKey}, s.stops.encode())
		return nil
	})
}
