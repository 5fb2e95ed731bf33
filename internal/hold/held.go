package hold

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
)

// Held is a held message, opened. Its times are on the real clock.
type Held struct {
	delay.Entry
	// Position is its place in the order of listing.
	Position delay.Position
	// Envelope has the properties as a reschedule has left them.
	Envelope Envelope
	// Unreadable is why the envelope has nothing but an id, or nil. Such a message can
	// still be listed and cancelled.
	Unreadable error
}

// Now returns the time that due times are to be compared with. Under Redis it is Redis's.
func (s *Service) Now() time.Time { return s.cfg.Clock.base.Now() }

// FromNow returns the time that is at least d from now.
func (s *Service) FromNow(d time.Duration) time.Time { return delay.Latest(s.cfg.Clock.base).Add(d) }

// Get returns one held message, or [delay.ErrNotFound].
func (s *Service) Get(ctx context.Context, id delay.ID) (Held, error) {
	m, err := s.cfg.Shards[s.shardOf(id)].Get(ctx, id)
	if err != nil {
		return Held{}, err
	}
	h := Held{Entry: s.onRealClock(m.Entry), Position: m.Position()}
	h.Envelope, h.Unreadable = openEnvelope(m.Payload)
	if len(m.Payload) == 0 && m.Remark != "" { // the store has lost the payload, and says how
		h.Unreadable = errors.New(m.Remark)
	}
	if h.Unreadable != nil {
		h.Envelope = Envelope{ID: codec.OffsetID{Host: netip.AddrPortFrom(netip.IPv4Unspecified(), 0), Offset: int64(id)}.String()}
	} else {
		h.Envelope.follow(m.Due, m.Due-h.Due)
	}
	return h, nil
}

// onRealClock converts the times of an entry that comes from a store.
func (s *Service) onRealClock(e delay.Entry) delay.Entry {
	offset := s.cfg.Clock.offset.Load()
	e.Due -= offset
	if e.Accepted != 0 { // a damaged message may have lost it
		e.Accepted -= offset
	}
	return e
}

// parseHeldID returns the schedule's id that a TMINUS_ID ends in.
func parseHeldID(text string) (delay.ID, error) {
	parsed, err := codec.ParseOffsetID(text)
	if id := delay.ID(parsed.Offset); err == nil && id.Valid() {
		return id, nil
	}
	return 0, fmt.Errorf("%.60q is not the id of a held message", text)
}

func (s *Service) byHeldID(ctx context.Context, text string) (Held, error) {
	id, err := parseHeldID(text)
	if err != nil {
		return Held{}, delay.ErrNotFound
	}
	h, err := s.Get(ctx, id)
	if err == nil && h.Unreadable == nil && !strings.EqualFold(h.Envelope.ID, text) {
		return Held{}, delay.ErrNotFound
	}
	return h, err
}
