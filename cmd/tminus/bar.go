package main

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// bar shows the progress of long work on a terminal. Elsewhere, as its zero value, it shows nothing.
type bar struct{ drawn *progressbar.ProgressBar }

// newBar takes a total of -1 for an unknown one.
func newBar(w io.Writer, what string, total int64, ofBytes bool) *bar {
	if !isTerminal(w) || total == 0 {
		return &bar{}
	}
	return &bar{progressbar.NewOptions64(total, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(what), progressbar.OptionShowCount(),
		progressbar.OptionShowBytes(ofBytes), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())}
}

func (b *bar) add(n int64) {
	if b.drawn != nil {
		_ = b.drawn.Add64(n) // a terminal that cannot be drawn on is no reason to stop
	}
}

func (b *bar) Write(p []byte) (int, error) {
	b.add(int64(len(p)))
	return len(p), nil
}

func (b *bar) close() {
	if b.drawn != nil {
		_ = b.drawn.Finish()
	}
}
