package pebblestore

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// view reads the database as it was at one moment. It has one iterator for all its reads, which
// costs far less than one for each, above all when the keys come in order.
type view struct {
	s       *Store
	it      *pebble.Iterator
	bounded bool
}

func (s *Store) newView() (*view, error) {
	it, err := s.db.NewIter(nil)
	return &view{s: s, it: it}, err
}

func (v *view) close() error { return pebbledb.Cause(v.it.Close()) }

// each calls visit at every key from lower up to upper, until it returns false.
func (v *view) each(lower, upper []byte, visit func(*pebble.Iterator) bool) error {
	v.bounded = true
	v.it.SetBounds(lower, upper)
	for ok := v.it.SeekGE(lower); ok && visit(v.it); {
		ok = v.it.Next()
	}
	return pebbledb.Cause(v.it.Error())
}

// walk is each over one lane's messages in one state.
func (v *view) walk(state delay.State, lane delay.Lane, from delay.Position, visit func(*pebble.Iterator) bool) error {
	lower, upper := listBounds(state, lane, from)
	return v.each(lower, upper, visit)
}

// find calls visit at those of the keys that are stored, with the key's index. A nil key is passed over.
func (v *view) find(keys [][]byte, visit func(i int) error) error {
	if v.bounded {
		v.bounded = false
		v.it.SetBounds(nil, nil)
	}
	order := make([]int, 0, len(keys))
	for i, key := range keys {
		if key != nil {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(bytes.Compare(keys[i], keys[j]), i-j) })
	for _, i := range order {
		var err error
		if v.it.SeekPrefixGE(keys[i]) {
			err = visit(i)
		}
		if err = cmp.Or(err, pebbledb.Cause(v.it.Error())); err != nil {
			return err
		}
	}
	return nil
}

// recordKeys returns the key of each message's record, or nil for one that is not held.
func (v *view) recordKeys(ids []delay.ID) ([][]byte, error) {
	idKeys := make([][]byte, len(ids))
	for i, id := range ids {
		idKeys[i] = idKey(id)
	}
	keys := make([][]byte, len(ids))
	return keys, v.find(idKeys, func(i int) error {
		key, err := v.it.ValueAndErr()
		keys[i] = bytes.Clone(key)
		return pebbledb.Cause(err)
	})
}

// records calls visit with each record that is stored, and its key's index. The payload lasts for that call.
func (v *view) records(keys [][]byte, visit func(i int, r *record)) error {
	var r record
	return v.find(keys, func(i int) error {
		e, err := parseMessageKey(keys[i])
		if err == nil {
			r, err = v.s.readAt(v.it, e)
		}
		if err == nil {
			visit(i, &r)
		}
		return err
	})
}
