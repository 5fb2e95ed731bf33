// Package storage keeps the embedded broker's topics, groups, offsets and
// undecided transactions in one Pebble database.
//
// A write takes its place in the order at once and returns a [Commit], which
// tells when it is durable. Concurrent writes share one sync. Readers see a
// message only once it is durable, so no crash takes back what was consumed.
//
// Opening reads a few keys for each queue and none for each message. Start with [Open].
package storage

import (
	"cmp"
	"errors"
	"log/slog"
	"strconv"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/internal/pebbledb"
)

// formatVersion is that of the layout in keys.go.
const formatVersion = 1

// Errors that callers branch on.
var (
	ErrNotFound = errors.New("not found")
	ErrLimit    = errors.New("limit reached")
	ErrClosed   = errors.New("the broker is shutting down")
)

// Store is safe for concurrent use.
type Store struct {
	db      *pebbledb.DB
	kick    chan struct{} // tells the committer that there is work
	stopped chan struct{} // closed when the committer has gone

	// admin orders the changes to topics. It is held across their sync.
	admin sync.Mutex

	mu       sync.Mutex // guards all below. Never held across I/O
	room     sync.Cond  // signalled when the committer takes the open commit
	open     *Commit    // gathers writes, or nil
	latest   *Commit    // the last one opened
	err      error      // once set, nothing more is written
	scratch  []byte
	counters counters
	floor    int64 // the log offset below which retention has dropped everything
	topics   map[string]Topic
	live     map[TopicID]bool
	queues   map[Queue]*queue
	groups   map[string]GroupConfig
	offsets  offsetTable
	halves   map[int64]Half // by log offset
}

// Open opens the store in dir, or creates it. It refuses a directory that is in
// use, and one in a newer format.
func Open(dir string, fs vfs.FS, log *slog.Logger) (*Store, error) {
	db, err := pebbledb.Open(dir, pebbleOptions(fs), log)
	if err != nil {
		return nil, err
	}
	s := &Store{
		db: db, kick: make(chan struct{}, 1), stopped: make(chan struct{}),
		topics: map[string]Topic{}, live: map[TopicID]bool{}, queues: map[Queue]*queue{},
		groups: map[string]GroupConfig{}, offsets: offsetTable{byGroup: map[string]map[Queue]int64{}},
		halves: map[int64]Half{},
	}
	s.room.L = &s.mu
	err = db.Load(s.checkFormat, s.loadCounters, s.loadTopics, s.loadQueues, s.loadGroups, s.loadOffsets, s.loadHalves)
	if err != nil {
		return nil, err
	}
	go s.commitLoop()
	return s, nil
}

func (s *Store) checkFormat() error {
	stored, err := s.db.Read([]byte{formatKey})
	if err == nil && stored == nil {
		return s.db.Set([]byte{formatKey}, []byte(strconv.Itoa(formatVersion)), pebble.Sync)
	}
	return cmp.Or(err, pebbledb.CheckFormat(stored, formatVersion))
}

// Close syncs what has been written. No call may be running, or follow.
func (s *Store) Close() error {
	s.mu.Lock()
	failure := s.err
	s.err = cmp.Or(s.err, ErrClosed)
	s.mu.Unlock()
	close(s.kick)
	<-s.stopped
	return errors.Join(failure, s.db.Close())
}

// get returns a copy of the value under key, or [ErrNotFound].
func (s *Store) get(key []byte) ([]byte, error) {
	value, err := s.db.Read(key)
	if value == nil {
		return nil, cmp.Or(err, ErrNotFound)
	}
	return value, err
}
