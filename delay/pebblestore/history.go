package pebblestore

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// The history is a log of pages. A page's place is the number of bytes that all earlier pages have taken,
// with their index. The index has a part for every 8 MiB of places, so that old entries can be deleted as
// one range. A search costs a seek in each part.
const (
	partBits = 23
	// What a page and an entry of the index take on disk, besides the page's own bytes.
	pageOverhead = 32
	hashOverhead = 20
)

// pageRange is the places that the history has: from first to before next.
type pageRange struct{ first, next uint64 }

// History is for tminus's own server.
func (s *Store) History() history.Store { return historyStore{&s.recorder, s} }

type historyStore struct {
	*history.Recorder
	s *Store
}

func pageKey(place uint64) []byte { return binary.BigEndian.AppendUint64([]byte{pagePrefix}, place) }

func partKey(b []byte, place uint64) []byte {
	return binary.BigEndian.AppendUint32(append(b, hashPrefix), uint32(place>>partBits))
}

// hashKey has 40 bits of the hash, and the rest of the place.
func hashKey(b []byte, hash, place uint64) []byte {
	return binary.BigEndian.AppendUint64(partKey(b, place), hash>>24<<24|place%(1<<partBits))
}

func (s *Store) loadPages() error {
	value, err := s.db.Read([]byte{historyKey})
	d := decoder{b: value}
	s.pages = pageRange{first: d.fixed(8), next: d.fixed(8)}
	return err
}

// writeHistory adds the write's page, and deletes the oldest pages if there are too many bytes.
func (tx *txn) writeHistory() {
	s := tx.s
	switch {
	case tx.events.Len() == 0:
	case s.disk.Check(s.opts.MinFree) != nil:
		s.recorder.Skip(&tx.events)
	default:
		tx.appendPage()
	}
	if tx.pages == s.pages {
		return
	}
	// Each deletion of a range slows reads a little, so one makes room for many pages.
	if limit := uint64(s.recorder.Limits().Bytes); tx.pages.next-tx.pages.first > limit {
		tx.pages.first = tx.pages.next - (limit - limit/16)
	}
	if first := tx.pages.first; first != s.pages.first {
		tx.deletes = true
		tx.batch.RemoveRange(pageKey(s.pages.first), pageKey(first))
		if first>>partBits > s.pages.first>>partBits {
			tx.batch.RemoveRange(partKey(nil, s.pages.first), partKey(nil, first))
		}
	}
	value := binary.BigEndian.AppendUint64(nil, tx.pages.first)
	tx.batch.Put([]byte{historyKey}, binary.BigEndian.AppendUint64(value, tx.pages.next))
}

func (tx *txn) appendPage() {
	page, hashes := tx.events.Encode()
	place := tx.pages.next
	tx.batch.Put(binary.BigEndian.AppendUint64(pageKey(place), uint64(tx.events.Now)), page)
	for _, hash := range hashes {
		tx.scratch = hashKey(tx.scratch[:0], hash, place)
		tx.batch.Put(tx.scratch, nil)
	}
	tx.pages.next += uint64(len(page) + pageOverhead + len(hashes)*hashOverhead)
}

func (s *Store) currentPages() pageRange {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pages
}

func (h historyStore) Trim(context.Context) error {
	pages := h.s.currentPages()
	oldest := h.Oldest()
	first := pages.next
	if err := h.s.each(pageKey(pages.first), pageKey(pages.next), func(it *pebble.Iterator) bool {
		d := decoder{b: it.Key()[1:]}
		place := d.fixed(8)
		if int64(d.fixed(8)) >= oldest {
			first = place
		}
		return first == pages.next
	}); err != nil || first == pages.first {
		return err
	}
	return h.s.write(0, func(tx *txn) error {
		tx.pages.first = max(tx.pages.first, first)
		if tx.pages.first == tx.pages.next { // nothing is left, so the last part of the index can go too
			start := (tx.pages.next>>partBits + 1) << partBits
			tx.pages = pageRange{first: start, next: start}
		}
		return nil
	})
}

func (h historyStore) Pages(_ context.Context, hash uint64, most int) (pages [][]byte, err error) {
	places, err := h.findPlaces(hash, most)
	for i := 0; i < len(places) && err == nil; i++ {
		var readErr error
		err = h.s.each(pageKey(places[i]), pageKey(places[i]+1), func(it *pebble.Iterator) bool {
			lazy := it.LazyValue()
			var page []byte
			page, _, readErr = lazy.Value(nil)
			pages = append(pages, append([]byte(nil), page...))
			return false
		})
		if readErr = pebbledb.Cause(readErr); !pebbledb.IsLostValue(readErr) {
			err = errors.Join(err, readErr)
		}
	}
	return pages, err
}

// findPlaces returns the newest first.
func (h historyStore) findPlaces(hash uint64, most int) (places []uint64, err error) {
	pages := h.s.currentPages()
	it, err := h.s.db.NewIter(nil)
	if err != nil {
		return nil, err
	}
	const partSize = 1 << partBits
	for end := pages.next; end > pages.first && len(places) < most && it.Error() == nil; {
		start := (end - 1) / partSize * partSize
		it.SetBounds(hashKey(nil, hash, max(start, pages.first)), append(hashKey(nil, hash, end-1), 0))
		for ok := it.Last(); ok && len(places) < most; ok = it.Prev() {
			key := it.Key()
			places = append(places, start+binary.BigEndian.Uint64(key[len(key)-8:])%partSize)
		}
		end = start
	}
	return places, pebbledb.Cause(it.Close())
}
