package adminapi

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// ExportVersion is the latest of [Entry]. Version 2 adds the timer.
	ExportVersion = 2
	// MaxImport bounds a request to import.
	MaxImport = 32 << 20

	maxLine        = 24 << 20 // which has room for the largest message
	maxEntryNumber = 1 << 40
)

// Entry is one line of an export. Each stands by itself, so files can be split, filtered and joined.
type Entry struct {
	Version int    `json:"version"`
	Export  string `json:"export"` // random, and the same for all that were exported together
	Number  int64  `json:"number"` // from 1

	ID       string `json:"id"`
	Topic    string `json:"topic"`
	Broker   string `json:"broker"`
	Queue    int32  `json:"queue"`
	Level    int    `json:"level"`
	Due      Time   `json:"due"`
	Accepted Time   `json:"accepted"`
	Parked   bool   `json:"parked,omitempty"`
	Remark   string `json:"remark,omitempty"`
	Timer    string `json:"timer,omitempty"`
	// MaybeSent needs no new version: a reader that does not know it loses only a warning.
	MaybeSent bool `json:"maybe_sent,omitempty"`

	Group             string            `json:"group"`
	AccessKey         string            `json:"access_key,omitempty"`
	Born              Time              `json:"born"`
	Flag              int32             `json:"flag,omitempty"`
	SysFlag           int32             `json:"sys_flag,omitempty"`
	ReconsumeTimes    int32             `json:"reconsume_times,omitempty"`
	MaxReconsumeTimes *int32            `json:"max_reconsume_times,omitempty"`
	Template          string            `json:"template,omitempty"`
	TemplateQueues    int32             `json:"template_queues,omitempty"`
	Properties        map[string]string `json:"properties"`
	// if they are not UTF-8: as on the wire, in place of the above
	ExactProperties []byte `json:"properties_base64,omitempty"`
	Body            []byte `json:"body_base64"` // as sent, so perhaps compressed
}

// Imported is what an import did, even if it then failed.
type Imported struct {
	Failure
	Line     int   `json:"line,omitempty"` // of the bad entry
	Imported int64 `json:"imported"`
	Held     int64 `json:"already_held"`
	Gone     int64 `json:"already_gone"` // imported before, and since released or cancelled
}

// Add adds the counts of a further step.
func (n *Imported) Add(more Imported) {
	n.Imported += more.Imported
	n.Held += more.Held
	n.Gone += more.Gone
}

var exportName = regexp.MustCompile(`^[A-Za-z0-9]{1,64}$`)

// An import is read with version 2 of Go's JSON package, which takes less than half of the time.
// With these options it takes what version 1 does.
var lenient = json.JoinOptions(
	jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), json.MatchCaseInsensitiveNames(true),
	jsonv1.MatchCaseSensitiveDelimiter(true), jsonv1.ParseBytesWithLooseRFC4648(true))

// ParseEntry reads one line.
func ParseEntry(line []byte) (Entry, error) {
	var e Entry
	text := bytes.TrimPrefix(line, []byte("\uFEFF")) // where two saved files were joined
	err := json.Unmarshal(text, &e, lenient)
	syntax, _ := errors.AsType[*jsontext.SyntacticError](err)
	bad, _ := errors.AsType[*json.SemanticError](err)
	switch {
	case syntax != nil:
		return e, fmt.Errorf(
			"%.40q is not whole JSON (%w, at byte %d); each entry must be on one line, as export and jq -c write them",
			line, syntax.Err, syntax.ByteOffset)
	case e.Version > ExportVersion:
		return e, fmt.Errorf(
			"it was written by a newer tminus: its version is %d, and this one reads up to %d; upgrade tminus",
			e.Version, ExportVersion)
	case bad != nil && bad.JSONPointer != "":
		return e, explain(bad)
	case err != nil, e.Version < 1:
		return e, errors.New("it has no version, so it is not an entry from tminus pending export")
	case !exportName.MatchString(e.Export) || e.Number < 1 || e.Number > maxEntryNumber:
		return e, fmt.Errorf("its export is %.70q and its number %d; keep both as export wrote them",
			e.Export, e.Number)
	case e.Body == nil || e.Properties == nil:
		return e, errors.New("it lacks body_base64 or properties; keep both as export wrote them")
	case e.Due <= 0 || e.Due > lastTime:
		return e, fmt.Errorf("its due time is %s, and must be from 1970 to 9999", e.Due)
	}
	return e, nil
}

var kindNames = map[jsontext.Kind]string{
	'"': "string", '0': "number", 't': "bool", 'f': "bool", '{': "object", '[': "array",
}

func explain(bad *json.SemanticError) error {
	field := strings.Join(slices.Collect(bad.JSONPointer.Tokens()), ".")
	what := kindNames[bad.JSONKind]
	if errors.Is(bad.Err, strconv.ErrSyntax) || errors.Is(bad.Err, strconv.ErrRange) {
		what += " " + string(bad.JSONValue)
	} else if bad.Err != nil {
		return fmt.Errorf("its %.60s has a bad value: %w", field, bad.Err)
	}
	return fmt.Errorf("its %.60s cannot be a JSON %.40s; write it as export does", field, what)
}

// Lines reads an export.
func Lines(r io.Reader) *bufio.Scanner {
	const buffer = 64 << 10
	lines := bufio.NewScanner(transform.NewReader(bufio.NewReaderSize(r, buffer), unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, buffer), maxLine)
	lines.Split(new(lineSplitter).split)
	return lines
}

// lineSplitter is [bufio.ScanLines], except that it does not search a line again from its start
// after each read. That would take seconds for a long one.
type lineSplitter struct{ searched int }

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if !atEOF && bytes.IndexByte(data[s.searched:], '\n') < 0 {
		s.searched = len(data)
		return 0, nil, nil
	}
	s.searched = 0
	return bufio.ScanLines(data, atEOF)
}

// ErrLongLine explains [bufio.ErrTooLong] from [Lines].
var ErrLongLine = fmt.Errorf("it is longer than %d MiB, which no message is; each entry must be on a line of its own",
	maxLine>>20)
