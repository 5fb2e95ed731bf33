package hold

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
)

// Listed is a held message without its payload. Its times are on the real clock.
type Listed struct {
	delay.Entry
	// Position is its place in the order of listing.
	Position delay.Position
}

// Held is a held message, opened.
type Held struct {
	Listed
	// Envelope has the properties as a reschedule has left them.
	Envelope Envelope
	// Unreadable is why the envelope has nothing but an id, or nil. Such a message can
	// still be listed and cancelled.
	Unreadable error
}

// Get returns one held message, or [delay.ErrNotFound].
func (s *Schedule) Get(ctx context.Context, id delay.ID) (Held, error) {
	m, err := s.Shards[s.ShardOf(id)].Get(ctx, id)
	if err != nil {
		return Held{}, err
	}
	return s.open(&m), nil
}

func (s *Schedule) open(m *delay.Message) Held {
	h := Held{Listed: s.listed(m.Entry)}
	h.Envelope, h.Unreadable = openEnvelope(m.Payload)
	if len(m.Payload) == 0 && m.Remark != "" { // the store has lost the payload, and says how
		h.Unreadable = errors.New(m.Remark)
	}
	if h.Unreadable != nil {
		h.Envelope = Envelope{ID: withoutHost(m.ID)}
	} else {
		h.Envelope.follow(m.Due, m.Due-h.Due)
	}
	return h
}

// withoutHost returns a TMINUS_ID for a message whose own is not known.
func withoutHost(id delay.ID) string {
	return codec.OffsetID{Host: netip.AddrPortFrom(netip.IPv4Unspecified(), 0), Offset: int64(id)}.String()
}

func (s *Schedule) listed(stored delay.Entry) Listed {
	return Listed{Entry: s.onRealClock(stored), Position: stored.Position()}
}

// onRealClock converts the times of an entry that comes from a store.
func (s *Schedule) onRealClock(e delay.Entry) delay.Entry {
	offset := s.Clock.offset.Load()
	e.Due -= offset
	if e.Accepted != 0 { // a damaged message may have lost it
		e.Accepted -= offset
	}
	return e
}

// ParseID returns the schedule's id that a TMINUS_ID ends in.
func ParseID(text string) (delay.ID, error) {
	parsed, err := codec.ParseOffsetID(text)
	if id := delay.ID(parsed.Offset); err == nil && id.Valid() {
		return id, nil
	}
	return 0, fmt.Errorf("%.60q is not the id of a held message", text)
}

// Find returns the message that has a TMINUS_ID, or [delay.ErrNotFound].
func (s *Schedule) Find(ctx context.Context, text string) (Held, error) {
	id, err := ParseID(text)
	if err != nil {
		return Held{}, delay.ErrNotFound
	}
	h, err := s.Get(ctx, id)
	if err == nil && h.Unreadable == nil && !strings.EqualFold(h.Envelope.ID, text) {
		return Held{}, delay.ErrNotFound
	}
	return h, err
}
