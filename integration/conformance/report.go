package conformance

import (
	"slices"
	"time"
)

// Verdict is how a scenario ended.
type Verdict string

// The verdicts.
const (
	// Pass means that the endpoint did what clients expect.
	Pass Verdict = "pass"
	// Fail means that an application would be misled: the endpoint did something else
	// than it was asked, or nothing, or refused what every broker does.
	Fail Verdict = "fail"
	// Unsupported means that the endpoint lacks an optional feature, and says so.
	Unsupported Verdict = "unsupported"
	// Skipped means that the scenario could not be run with these settings, or was cut short.
	Skipped Verdict = "skipped"
)

// Result is the outcome of one scenario. Its text has no control characters, whatever
// the endpoint sent.
type Result struct {
	Scenario
	Verdict Verdict
	// Seen says what the endpoint did. Its words, like those of Remedy, are for people, and may change.
	Seen string
	// Remedy says what to do about it. It is empty for a pass.
	Remedy string
	// Late is how long after its time the latest of a scenario's delayed messages reached
	// its queue. It is negative if one was early, and nil if none was timed.
	Late *time.Duration
	// Took is how long the scenario ran, waiting for others included.
	Took time.Duration
}

// Clock is how far a broker's clock is ahead of this machine's: Offset, give or take Margin.
type Clock struct {
	Broker         string
	Offset, Margin time.Duration
}

// Report is the outcome of a run.
type Report struct {
	// Results are in the order of [Scenarios].
	Results []Result
	// Clocks has one for each broker that was used, by name. Delays are judged by them.
	Clocks []Clock
	// Left describes what the run created, and was not able to remove.
	Left []string
}

// Failed reports whether any scenario failed.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r.Results, func(r Result) bool { return r.Verdict == Fail })
}
