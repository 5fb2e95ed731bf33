package delay

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
)

// ID names a held message for life. From the top: a zero bit, a one bit that no
// broker's log offset reaches, a 54-bit sequence, and a slot: the lane's [Lane.Slot], or for a
// named timer one that its name picks.
type ID uint64

const (
	heldBit      = 1 << 62
	sequenceBits = 54
	idBlock      = 1 << 24
	idKey        = "next-id"
	// A block starts no lower than 8192 for each millisecond since idEpoch, which
	// lasts until 2095. Ids of different stores then differ too, and can be merged.
	idEpoch     = 1767225600000 // 2026-01-01
	idsPerMilli = 1 << 13
)

// Valid reports whether id is a held message's, and not a position in a broker's log.
func (id ID) Valid() bool { return id>>62 == 1 }

// Slot returns the last byte, which tells the shard.
func (id ID) Slot() uint8 { return uint8(id) }

// Sequence returns the number that [MakeID] was given.
func (id ID) Sequence() uint64 { return uint64(id&^heldBit) >> 8 }

// IDs hands out identifiers that rise with arrival. Blocks of them are reserved
// in the store, so they repeat neither across replicas nor when a clock goes back.
type IDs struct {
	meta  Meta
	clock Clock

	mu        sync.Mutex
	next, end uint64
	spare     uint64 // the start of the following block, or 0
	reserving bool
	refill    sync.WaitGroup
}

// NewIDs reserves the first block.
func NewIDs(ctx context.Context, meta Meta, clock Clock) (*IDs, error) {
	s := &IDs{meta: meta, clock: clock}
	start, err := s.reserve(ctx)
	if err != nil {
		return nil, err
	}
	s.next = start
	s.end = start + idBlock
	return s, nil
}

// Next returns the next sequence number, for [MakeID]. It never waits: the
// following block is reserved in the background, millions of ids ahead.
func (s *IDs) Next() (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == s.end && s.spare != 0 {
		s.useSpare()
	}
	if s.end-s.next <= idBlock/2 && s.spare == 0 && !s.reserving {
		s.reserving = true
		s.refill.Go(s.reserveSpare)
	}
	if s.next == s.end {
		return 0, errors.New("no message ids are left, as the store has not let more be reserved")
	}
	s.next++
	return s.next - 1, nil
}

// useSpare needs s.mu.
func (s *IDs) useSpare() {
	s.next = s.spare
	s.end = s.spare + idBlock
	s.spare = 0
}

// Avoid keeps a sequence number from being handed out, for a message that is brought
// from another store with its ID. That matters only if the two stores reserved blocks
// within seconds of each other; Avoid cannot change a block that another process holds.
func (s *IDs) Avoid(sequence uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spare != 0 && s.spare <= sequence && sequence < s.spare+idBlock {
		s.useSpare()
	}
	if s.next <= sequence && sequence < s.end {
		s.next = sequence + 1
	}
}

// MakeID joins a sequence number from [IDs.Next] to the lane that the message goes in.
func MakeID(sequence uint64, lane Lane) ID {
	return ID(heldBit | sequence<<8 | uint64(lane.Slot()))
}

// Close waits for a reservation in progress. Call it before closing the store.
func (s *IDs) Close() { s.refill.Wait() }

func (s *IDs) reserveSpare() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	start, err := s.reserve(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reserving = false
	if err == nil { // otherwise Next tries again, and fails once no ids are left
		s.spare = start
	}
}

func (s *IDs) reserve(ctx context.Context) (uint64, error) {
	var start uint64
	err := Update(ctx, s.meta, idKey, func(old []byte) ([]byte, error) {
		start = 1
		// A clock that is decades ahead must not use up the sequence for ever.
		if ms := s.clock.Now().UnixMilli() - idEpoch; ms > 0 && ms < 1<<sequenceBits/idsPerMilli*9/10 {
			start = uint64(ms) * idsPerMilli
		}
		if len(old) > 0 {
			stored, err := strconv.ParseUint(string(old), 10, sequenceBits)
			if err != nil {
				return nil, err
			}
			start = max(start, stored)
		}
		return strconv.AppendUint(nil, start+idBlock, 10), nil
	})
	if err != nil {
		return 0, fmt.Errorf("reserve message ids: %w", err)
	}
	return start, nil
}
