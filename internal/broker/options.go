package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/tminus-mq/tminus/delay"
)

// The values that zero [Options] take.
const (
	DefaultMaxTopics                       = 10_000
	DefaultRetainFor                       = 72 * time.Hour
	DefaultRetainBytes              int64  = 10 << 30
	DefaultTransactionCheckInterval        = 30 * time.Second
	DefaultMinFree                  uint64 = 256 << 20
	DefaultTransactionChecks               = 15
)

const (
	minRetainBytes   = 1 << 20
	minCheckInterval = 10 * time.Millisecond
)

// Options configures a [Broker]. Only Dir is required.
type Options struct {
	// Dir holds the broker's data, and nothing else.
	Dir string
	// Clock decides when retries and DELAY levels are due, and nothing else. It
	// defaults to [delay.SystemClock].
	Clock delay.Clock
	// Levels defaults to [delay.DefaultLevels].
	Levels delay.Levels
	// AutoCreate creates a topic on its first send or route look-up.
	AutoCreate bool
	// MaxTopics does not count the broker's own, nor retry and dead-letter topics.
	MaxTopics int
	// A message is dropped, consumed or not, once it has been in its topic for
	// RetainFor, or when newer ones fill RetainBytes.
	RetainFor   time.Duration
	RetainBytes int64
	// An undecided transaction's producer is asked every TransactionCheckInterval,
	// at most TransactionChecks times.
	TransactionCheckInterval time.Duration
	TransactionChecks        int
	// MinFree is the free disk space below which sends get code 14.
	MinFree uint64
	// Logger defaults to [slog.Default]. The broker logs each event under a constant message, and
	// leaves it to the logger to limit those that repeat.
	Logger *slog.Logger

	wall delay.Clock // times all that Clock does not
	fs   vfs.FS
}

func (o Options) withDefaults() Options {
	if o.Clock == nil {
		o.Clock = delay.SystemClock()
	}
	if o.wall == nil {
		o.wall = delay.SystemClock()
	}
	if o.fs == nil {
		o.fs = vfs.Default
	}
	if len(o.Levels) == 0 {
		o.Levels = delay.DefaultLevels()
	}
	o.MaxTopics = cmp.Or(o.MaxTopics, DefaultMaxTopics)
	o.RetainFor = cmp.Or(o.RetainFor, DefaultRetainFor)
	o.RetainBytes = cmp.Or(o.RetainBytes, DefaultRetainBytes)
	o.TransactionCheckInterval = cmp.Or(o.TransactionCheckInterval, DefaultTransactionCheckInterval)
	o.TransactionChecks = cmp.Or(o.TransactionChecks, DefaultTransactionChecks)
	o.MinFree = cmp.Or(o.MinFree, DefaultMinFree)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return o
}

func (o Options) validate() error {
	switch {
	case o.Dir == "":
		return errors.New("the embedded broker needs a data directory")
	case o.MaxTopics < 0:
		return fmt.Errorf("max-topics is %d; it must be at least 1", o.MaxTopics)
	case o.RetainFor < time.Second:
		return fmt.Errorf("retain-for is %s; it must be at least 1s", o.RetainFor)
	case o.RetainBytes < minRetainBytes:
		return fmt.Errorf("retain-bytes is %d; it must be at least %d (1 MiB)", o.RetainBytes, minRetainBytes)
	case o.TransactionCheckInterval < minCheckInterval:
		return fmt.Errorf("transaction-check-interval is %s; it must be at least %s",
			o.TransactionCheckInterval, minCheckInterval)
	case o.TransactionChecks < 0:
		return fmt.Errorf("the number of transaction checks is %d; it must be at least 1", o.TransactionChecks)
	}
	return nil
}
