// Package reload keeps a value in step with the files that it is read from.
package reload

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// period is how often the files are read. Polling follows whatever replaces a file: an
// editor's rename, or the swapped symbolic link of a Kubernetes secret.
const period = 400 * time.Millisecond

const maxFileSize = 16 << 20

// Value is what some files said when they last made sense.
type Value[T any] struct {
	flag    string
	paths   []string
	parse   func(files [][]byte) (*T, error)
	current atomic.Pointer[T]

	// Poll's own.
	seen    reading
	settled bool
}

type reading struct {
	files [][]byte
	err   error
}

// Open reads the files for the first time. flag names them in messages. An empty path
// reads as nil.
func Open[T any](flag string, parse func(files [][]byte) (*T, error), paths ...string) (*Value[T], error) {
	v := &Value[T]{flag: flag, paths: paths, parse: parse, settled: true}
	v.seen = v.read()
	if err := v.apply(); err != nil {
		return nil, err
	}
	return v, nil
}

// Get returns the value. It does not wait.
func (v *Value[T]) Get() *T { return v.current.Load() }

// Follow polls until ctx ends.
func (v *Value[T]) Follow(ctx context.Context, logger *slog.Logger) {
	for {
		select {
		case <-time.After(period):
			v.Poll(logger)
		case <-ctx.Done():
			return
		}
	}
}

// Poll takes up a change once it has seen it twice, since the first half of a file that
// is being written may well parse. A change that does not parse is logged, once.
func (v *Value[T]) Poll(logger *slog.Logger) {
	now := v.read()
	if !slices.EqualFunc(now.files, v.seen.files, bytes.Equal) || (now.err == nil) != (v.seen.err == nil) {
		v.seen = now
		v.settled = false
		return
	} else if v.settled {
		return
	}
	v.settled = true
	if err := v.apply(); err != nil {
		logger.Error("cannot reload a file; keeping what was loaded before", "error", err)
	} else {
		logger.Info("reloaded a file", "flag", v.flag, "file", v.names())
	}
}

func (v *Value[T]) apply() error {
	if v.seen.err != nil {
		return fmt.Errorf("%s: %w", v.flag, v.seen.err)
	}
	value, err := v.parse(v.seen.files)
	if err != nil {
		return fmt.Errorf("%s: %w", strings.TrimSpace(v.flag+" "+v.names()), err)
	}
	v.current.Store(value)
	return nil
}

// names lists the files that are given, since a change or a fault may be in any of them.
func (v *Value[T]) names() string {
	given := slices.DeleteFunc(slices.Clone(v.paths), func(path string) bool { return path == "" })
	return strings.Join(slices.Compact(given), ", ")
}

func (v *Value[T]) read() reading {
	files := make([][]byte, len(v.paths))
	for i, path := range v.paths {
		var err error
		if path == "" {
			continue
		} else if files[i], err = ReadFile(path, maxFileSize); err != nil {
			return reading{err: err}
		}
	}
	return reading{files: files}
}

// ReadFile is [os.ReadFile] for a file of at most limit bytes, a multiple of 1 MiB.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err == nil && int64(len(text)) > limit {
		err = fmt.Errorf("%s is larger than %d MiB, which is the limit; check that it is the right file",
			path, limit>>20)
	}
	return text, err
}
