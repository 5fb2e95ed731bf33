package storage

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// One read looks no further than this, however little its filter lets through.
const (
	maxExamined      = 800
	maxExaminedBytes = 16 << 20
)

// Selection bounds a read and filters it.
type Selection struct {
	// Messages and Bytes yield to the first match, which is taken whatever its size.
	Messages, Bytes int
	// Largest, if set, ends the read in front of a larger message, which is not loaded.
	Largest int
	// Tag, if set, judges a message by its [TagHash], without reading it.
	Tag func(hash uint64) bool
	// Properties, if set, judges the messages that Tag has passed.
	Properties func(codec.Pairs) bool
}

// Page is the result of a read.
type Page struct {
	Bounds
	Records []byte // back to back
	Count   int
	Next    int64 // past the last message examined
	// TooLarge says that the page is empty because the message at Next is above [Selection.Largest].
	TooLarge bool
}

// Read returns messages of a queue, starting at an offset. Outside the page's
// Bounds it examines nothing.
func (s *Store) Read(id Queue, from int64, sel Selection) (page Page, err error) {
	page = Page{Bounds: s.Bounds(id), Next: from}
	if from < page.Min || from >= page.Max {
		return page, nil
	}
	entries, err := s.db.NewIter(&pebble.IterOptions{
		LowerBound: entryKey(nil, id, from), UpperBound: entryKey(nil, id, min(page.Max, from+maxExamined)),
	})
	if err != nil {
		return page, err
	}
	defer func() { err = errors.Join(err, entries.Close()) }()
	// Retention moves the bounds before it deletes. If they still hold, the
	// iterator, which is a snapshot, has everything in them.
	if now := s.Bounds(id); from < now.Min || now.Max < page.Max {
		return Page{Bounds: now, Next: from}, nil
	}
	log, err := entries.Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: []byte{logPrefix}}})
	if err != nil {
		return page, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	err = page.fill(entries, log, sel)
	return page, err
}

func (p *Page) fill(entries, log *pebble.Iterator, sel Selection) error {
	key := make([]byte, 0, 9)
	examined := 0
	for ok := entries.First(); ok && examined < maxExaminedBytes; ok = entries.Next() {
		e := readEntry(entries.Value())
		if p.Count > 0 && (p.Count >= sel.Messages || len(p.Records)+e.size > sel.Bytes) {
			break
		}
		if sel.Tag != nil && !sel.Tag(e.tagHash) {
			p.Next++
			continue
		}
		if sel.Largest > 0 && e.size > sel.Largest {
			p.TooLarge = p.Count == 0
			break
		}
		p.Next++
		key = offsetKey(key[:0], logPrefix, e.logOffset)
		if !log.SeekGE(key) || string(log.Key()) != string(key) {
			return errors.Join(fmt.Errorf("the log has no record at %d, where a queue expects one", e.logOffset),
				log.Error())
		}
		// It may lie in a file of its own. Unlike ValueAndErr, this leaves the iterator usable after an error.
		lazy := log.LazyValue()
		encoded, _, err := lazy.Value(nil)
		examined += e.size
		if pebbledb.IsLostValue(err) {
			continue // the log names the damaged file, and consumers must get the messages behind it
		}
		if err != nil {
			return err
		}
		if sel.Properties != nil {
			record, err := decode(encoded)
			if err != nil {
				return err
			}
			if !sel.Properties(record.Properties) {
				continue
			}
		}
		if p.Count == 0 { // those that follow are usually of a size
			p.Records = slices.Grow(p.Records,
				max(min(e.size*min(sel.Messages, int(p.Max-p.Next+1)), sel.Bytes), e.size))
		}
		p.Records = append(p.Records, encoded...)
		p.Count++
	}
	return nil
}

// decode returns a record whose body aliases b.
func decode(b []byte) (codec.Record, error) {
	raw, _, err := codec.NextRecord(b)
	if err != nil {
		return codec.Record{}, err
	}
	return raw.Decode(), nil
}

func (s *Store) record(prefix byte, logOffset int64) (codec.Record, error) {
	b, err := s.get(offsetKey(nil, prefix, logOffset))
	if err != nil {
		return codec.Record{}, err
	}
	return decode(b)
}

// Record returns the message at a log offset, or [ErrNotFound].
func (s *Store) Record(logOffset int64) (codec.Record, error) { return s.record(logPrefix, logOffset) }
