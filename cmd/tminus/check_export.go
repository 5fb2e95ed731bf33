package main

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/integration/conformance"
)

type scenarioLine struct {
	Scenario string              `json:"scenario"`
	Dialect  conformance.Dialect `json:"dialect"`
	Expected string              `json:"expected"`
	Slow     bool                `json:"slow,omitempty"`
}

func newScenarioLine(s conformance.Scenario) scenarioLine {
	return scenarioLine{s.Name, s.Dialect, s.Expected, s.Slow}
}

type resultLine struct {
	Type     string `json:"type"`
	Endpoint string `json:"endpoint"`
	scenarioLine
	Verdict conformance.Verdict `json:"verdict"`
	Seen    string              `json:"seen"`
	Remedy  string              `json:"remedy,omitempty"`
	LateMs  *int64              `json:"late_ms,omitempty"`
	TookMs  int64               `json:"took_ms"`
}

type summaryLine struct {
	Type        string      `json:"type"`
	Endpoint    string      `json:"endpoint"`
	Error       string      `json:"error,omitempty"`
	Pass        int         `json:"pass"`
	Fail        int         `json:"fail"`
	Unsupported int         `json:"unsupported"`
	Skipped     int         `json:"skipped"`
	Clocks      []clockLine `json:"clocks,omitempty"`
	Left        []string    `json:"left,omitempty"`
	TookMs      int64       `json:"took_ms"`
}

type clockLine struct {
	Broker   string  `json:"broker"`
	OffsetMs float64 `json:"offset_ms"`
	MarginMs float64 `json:"margin_ms"`
}

// writeCheckJSON writes each endpoint's results, and then its summary.
func writeCheckJSON(out io.Writer, endpoints []*checked) error {
	for _, e := range endpoints {
		for _, r := range e.Results {
			line := resultLine{
				"result", e.addr, newScenarioLine(r.Scenario), r.Verdict, r.Seen, r.Remedy, nil, r.Took.Milliseconds(),
			}
			if r.Late != nil {
				line.LateMs = new(r.Late.Milliseconds())
			}
			if err := printJSON(out, line); err != nil {
				return err
			}
		}
		summary := summaryLine{
			Type: "summary", Endpoint: e.addr, Left: e.Left, TookMs: e.took.Milliseconds(),
			Pass: e.count(conformance.Pass), Fail: e.count(conformance.Fail),
			Unsupported: e.count(conformance.Unsupported), Skipped: e.count(conformance.Skipped),
		}
		if e.err != nil {
			summary.Error = e.err.Error()
		}
		for _, c := range e.Clocks {
			summary.Clocks = append(summary.Clocks,
				clockLine{printable(c.Broker), inMillis(c.Offset), inMillis(c.Margin)})
		}
		if err := printJSON(out, summary); err != nil {
			return err
		}
	}
	return nil
}

type junitReport struct {
	XMLName xml.Name     `xml:"testsuites"`
	Suites  []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name      string      `xml:"name,attr"`
	Tests     int         `xml:"tests,attr"`
	Failures  int         `xml:"failures,attr"`
	Errors    int         `xml:"errors,attr"`
	Skipped   int         `xml:"skipped,attr"`
	Seconds   string      `xml:"time,attr"`
	Timestamp string      `xml:"timestamp,attr"`
	Cases     []junitCase `xml:"testcase"`
	Output    string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Seconds string     `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func junitSeconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }

// writeJUnit writes a suite for each endpoint. The format has no "unsupported", so those are skipped.
func writeJUnit(out io.Writer, endpoints []*checked) error {
	var report junitReport
	for _, e := range endpoints {
		suite := junitSuite{
			Name: e.addr, Seconds: junitSeconds(e.took), Timestamp: e.began.UTC().Format("2006-01-02T15:04:05"),
			Failures: e.count(conformance.Fail),
			Skipped:  e.count(conformance.Unsupported) + e.count(conformance.Skipped),
		}
		if e.err != nil {
			suite.Errors = 1
			suite.Cases = []junitCase{
				{Name: "set-up", Class: e.addr, Seconds: suite.Seconds, Error: &junitNote{Message: e.err.Error()}},
			}
		}
		for _, r := range e.Results {
			c := junitCase{Name: r.String(), Class: e.addr, Seconds: junitSeconds(r.Took)}
			note := &junitNote{
				Message: r.Seen, Text: fmt.Sprintf("expected: %s\nseen: %s\nremedy: %s", r.Expected, r.Seen, r.Remedy),
			}
			switch r.Verdict {
			case conformance.Pass:
				c.Output = r.Seen
			case conformance.Fail:
				c.Failure = note
			default:
				note.Message = string(r.Verdict) + ": " + r.Seen
				c.Skipped = note
			}
			suite.Cases = append(suite.Cases, c)
		}
		suite.Tests = len(suite.Cases)
		suite.Output = strings.Join(e.notes(), "\n")
		report.Suites = append(report.Suites, suite)
	}
	text, err := xml.MarshalIndent(report, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, text)
	}
	return err
}
