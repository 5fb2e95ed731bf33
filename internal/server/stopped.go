package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
)

// ReadStopped opens the schedule in the data directory of a server that is not running, as a start does.
// It releases nothing, and closes the schedule when read returns.
func ReadStopped(ctx context.Context, dataDir string, log *slog.Logger, read func(Stopped) error) (err error) {
	s := &Server{cfg: Config{StoreConfig: StoreConfig{DataDir: dataDir}, Logger: log}}
	// Opening would create one, and an empty export would then pass for the whole.
	if files, err := os.ReadDir(s.cfg.scheduleDir()); errors.Is(err, fs.ErrNotExist) || err == nil && len(files) == 0 {
		return fmt.Errorf("%s has no schedule; give the --data-dir of a tminus that ran without --redis", dataDir)
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := s.openStore(ctx); err != nil {
		return err
	}
	s.stores.Meta = s.meta
	s.stores.Clock = s.clock
	return read(Stopped{&pending.Service{Schedule: &hold.Schedule{ScheduleConfig: s.stores}}})
}

// Stopped is what a server that is not running holds.
type Stopped struct{ held *pending.Service }

// Count is as for [adminapi.Client].
func (s Stopped) Count(ctx context.Context, f adminapi.Filter) (count adminapi.Count, err error) {
	q, err := pending.NewQuery(f)
	if err == nil {
		count.Count, count.Unconfirmed, err = s.held.Count(ctx, q)
	}
	return count, err
}

// Export is as for [adminapi.Client].
func (s Stopped) Export(ctx context.Context, f adminapi.Filter, write func(line []byte) error) error {
	q, err := pending.NewQuery(f)
	if err != nil {
		return err
	}
	if q.State == delay.UnconfirmedCopy {
		return errors.New("unconfirmed messages have been delivered, and cannot be exported; leave --state out")
	}
	if err := s.held.Export(ctx, q, write); err != nil {
		return fmt.Errorf("the export is incomplete: %w", err)
	}
	return nil
}
