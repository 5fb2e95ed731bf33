package main

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

// bar shows the progress of long work on a terminal. Elsewhere it shows nothing.
// A terminal that cannot be drawn on is no reason to stop, so errors are dropped.
type bar struct{ drawn *progressbar.ProgressBar }

// unit is what a bar counts.
type unit int

const (
	inMessages unit = iota
	inBytes
	inShares // of which only the percentage is shown
)

const shares = 1000

// newBar takes a total of -1 for an unknown one.
func newBar(w io.Writer, what string, total int64, of unit) bar {

	options := []progressbar.Option{
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(what),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetVisibility(isTerminal(w) && total != 0),
	}
	if of == inShares {
		options = append(options, progressbar.OptionSetPredictTime(false))
	} else {
		options = append(options, progressbar.OptionShowCount(), progressbar.OptionShowBytes(of == inBytes),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
	return bar{progressbar.NewOptions64(total, options...)}
}

// newShareBar returns a bar for [bar.setShare].
func newShareBar(w io.Writer, what string) bar { return newBar(w, what, shares, inShares) }

// setShare takes how much is done, from 0 to 1.
func (b bar) setShare(done float64) { _ = b.drawn.Set(int(done * shares)) }

func (b bar) add(n int64) { _ = b.drawn.Add64(n) }

func (b bar) Write(p []byte) (int, error) {
	b.add(int64(len(p)))
	return len(p), nil
}

func (b bar) close() { _ = b.drawn.Finish() }
