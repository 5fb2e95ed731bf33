package main

import (
	"fmt"
	"io"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tminus-mq/tminus/internal/bridge"
)

// statusPeriod spaces out the lines of progress where they cannot overwrite each other.
const statusPeriod = 10 * time.Second

const clearLine = "\r\x1b[K"

// overwriting writes each log line over the line of progress, which is drawn again below it.
type overwriting struct{ io.Writer }

func (w overwriting) Write(line []byte) (int, error) {
	_, err := w.Writer.Write(append([]byte(clearLine), line...))
	return len(line), err
}

// statusScreen shows a run's progress. Output that cannot be written is no reason to stop copying.
type statusScreen struct {
	out              io.Writer
	asJSON, terminal bool

	latest, shown *bridge.Status
	shownAt       time.Time
}

func (s *statusScreen) show(status bridge.Status) {
	s.latest = &status
	if s.terminal {
		_, _ = io.WriteString(s.out, clearLine+describeStatus(status))
	} else if time.Since(s.shownAt) >= statusPeriod {
		s.print()
	}
}

func (s *statusScreen) print() {
	if s.shown != nil && s.shown.Counts == s.latest.Counts {
		return
	}
	s.shown = s.latest
	s.shownAt = time.Now()
	if s.asJSON {
		_ = printJSON(s.out, s.latest)
	} else {
		_, _ = fmt.Fprintln(s.out, describeStatus(*s.latest))
	}
}

func (s *statusScreen) close() {
	if s.latest != nil && s.terminal {
		_, _ = fmt.Fprintln(s.out)
	} else if s.latest != nil {
		s.print()
	}
}

func describeStatus(s bridge.Status) string {
	line := fmt.Sprintf("copied %s at %s/s, lag %s",
		humanize.Comma(s.Copied), humanize.Comma(int64(s.PerSecond)), humanize.Comma(s.Lag))
	if s.SecondsLeft != nil && s.Lag > 0 {
		line += fmt.Sprintf(", %s left", time.Duration(math.Ceil(min(*s.SecondsLeft, math.MaxInt32)))*time.Second)
	}
	for _, trouble := range []struct {
		n    int64
		what string
	}{{s.Stalled, "queue(s) STALLED"}, {s.Expired, "EXPIRED"}, {s.Refused, "REFUSED"}} {
		if trouble.n > 0 {
			line += fmt.Sprintf(", %s %s", humanize.Comma(trouble.n), trouble.what)
		}
	}
	return line
}
