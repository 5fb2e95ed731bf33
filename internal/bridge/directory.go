package bridge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/tminus-mq/tminus/internal/client"
)

const (
	checkpointFile = "checkpoint.json"
	lockFile       = "run.lock"
	pollPeriod     = 50 * time.Millisecond
)

// load returns nil if the directory has no checkpoint. It needs no lock, since the file is only ever replaced whole.
func load(dir string) (*checkpoint, error) {
	path := filepath.Join(dir, checkpointFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	c, err := parseCheckpoint(data)
	if errors.Is(err, errNewerFormat) {
		return nil, fmt.Errorf("%s: %w; use that release", path, err)
	} else if err != nil {
		return nil, fmt.Errorf(
			"%s is damaged: %w; restore any earlier copy of it, or begin again in a new --data-dir, which "+
				"repeats messages", path, err)
	}
	return c, nil
}

// store replaces the checkpoint durably. The caller holds the directory's lock.
func store(dir string, data []byte) error {
	path := filepath.Join(dir, checkpointFile)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncDir(dir)
}

func syncDir(dir string) error {
	parent, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// lock makes this the directory's one run, until the lock is closed or the process ends.
func lock(ctx context.Context, dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	patience, cancel := context.WithTimeout(ctx, time.Second) // isRunning holds it for an instant
	defer cancel()
	l := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o640))
	if _, err := l.TryLockContext(patience, pollPeriod); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf(
			"another tminus bridge run is using %s; stop it first, or give this one its own --data-dir", dir)
	} else if err != nil {
		return nil, err
	}
	return l, nil
}

func isRunning(dir string) bool {
	l := flock.New(filepath.Join(dir, lockFile), flock.SetFlag(os.O_RDONLY))
	free, err := l.TryRLock()
	_ = l.Close() // nothing was written
	return err == nil && !free
}

// awaitCopies rereads the checkpoint until each source queue has been dealt with up to
// the offset wanted. It gives up if there is no run, or if that gets no closer for
// Config.Wait, and then returns a queue that is behind.
func (b *bridge) awaitCopies(ctx context.Context, wanted map[Queue]int64) (behind *Queue, err error) {
	var before int64
	for since := time.Now(); ; {
		running := isRunning(b.cfg.Dir) // asked first, because a run writes as it stops
		state, err := load(b.cfg.Dir)
		if err != nil {
			return nil, err
		} else if state == nil || state.ID != b.state.ID {
			return nil, fmt.Errorf("the checkpoint in %s has been removed or replaced", b.cfg.Dir)
		}
		b.state = state
		behind = nil
		next, left := map[Queue]int64{}, int64(0)
		for _, l := range state.lanes() {
			next[l.Source] = l.Next
		}
		for q, offset := range wanted {
			if next[q] < offset {
				behind = &q
				left += offset - next[q]
			}
		}
		if behind == nil || !running {
			return behind, nil
		}
		if before == 0 {
			b.cfg.Logger.Info("waiting for the run to catch up", "messages", left)
		}
		if left != before {
			before = left
			since = time.Now()
		} else if time.Since(since) >= b.cfg.Wait {
			return behind, nil
		}
		if err := client.Sleep(ctx, 2*pollPeriod); err != nil {
			return nil, err
		}
	}
}
