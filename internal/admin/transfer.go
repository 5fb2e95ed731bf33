package admin

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/pending"
)

// An import's batch is one write to each shard, during which Redis serves nobody else.
const (
	importBatch      = 256
	importBatchBytes = 1 << 20
)

func (cfg Config) export(r exchange) error {
	q, err := queryOf(r)
	if err != nil {
		return err
	}
	if q.State == delay.UnconfirmedCopy {
		return errOnlyCopies
	}
	r.w.Header().Set("Content-Type", adminapi.ExportType)
	out := bufio.NewWriterSize(r.w, 64<<10)
	lines := json.NewEncoder(out)
	name := rand.Text()
	number := int64(0)
	lines.SetEscapeHTML(false)
	var trouble error
	for h, err := range cfg.Pending.Messages(r.Context(), q, delay.Position{}, math.MaxInt) {
		switch {
		case err != nil && number == 0:
			return err
		case err != nil:
			trouble = fmt.Errorf("the store failed after %d messages: %w; export again", number, err)
		case h.State == delay.UnconfirmedCopy: // it has been delivered
		case h.Unreadable != nil:
			remedy := "cancel that message"
			if errors.Is(h.Unreadable, delay.ErrNewerFormat) {
				remedy = "upgrade tminus, or " + remedy
			}
			trouble = fmt.Errorf("it lacks %s, and any others like it: %w; %s", h.Envelope.ID, h.Unreadable, remedy)
		default:
			number++
			if lines.Encode(newEntry(&h, name, number)) != nil {
				return nil // the client has gone
			}
		}
	}
	if trouble != nil {
		_ = lines.Encode(adminapi.Failure{Error: trouble.Error()})
	}
	if out.Flush() == nil && trouble != nil {
		_ = http.NewResponseController(r.w).Flush()
		panic(http.ErrAbortHandler) // so that no client takes what it has for the whole
	}
	return nil
}

func newEntry(h *hold.Held, export string, number int64) adminapi.Entry {
	send := &h.Envelope.Send
	var exact []byte
	if text := codec.FormatProperties(send.Properties); !utf8.ValidString(text) {
		exact = []byte(text)
	}
	version := 1 // which an older tminus can import
	if h.Timer != "" {
		version = adminapi.ExportVersion
	}
	return adminapi.Entry{
		Version: version, Timer: h.Timer, Export: export, Number: number,
		ID: h.Envelope.ID, Topic: h.Lane.Topic, Broker: h.Lane.Broker, Queue: h.Lane.Queue, Level: h.Lane.Level,
		Due: adminapi.Time(h.Due), Accepted: adminapi.Time(h.Accepted), Parked: h.State == delay.Parked,
		Remark:    h.Remark,
		MaybeSent: h.MaybeSent || h.State == delay.InFlight,
		Group:     send.Group, AccessKey: h.Envelope.AccessKey, Born: adminapi.Time(send.BornTime), Flag: send.Flag,
		SysFlag:        send.SysFlag,
		ReconsumeTimes: send.ReconsumeTimes, MaxReconsumeTimes: send.MaxReconsumeTimes, Template: send.Template,
		TemplateQueues: send.TemplateQueues,
		Properties:     propertyMap(send.Properties), ExactProperties: exact, Body: append([]byte{}, send.Body...),
	}
}

// importer gathers the entries of one request into batches.
type importer struct {
	service *pending.Service
	options adminapi.ImportOptions
	by      history.Actor
	answer  adminapi.Imported

	batch []adminapi.Entry
	lines []int
	bytes int
}

func (cfg Config) importLines(r exchange) error {
	again, err := strconv.ParseBool(cmp.Or(r.query.Get("again"), "false"))
	if err != nil {
		return refuse(http.StatusBadRequest, "again is %.40q, and must be true or false", r.query.Get("again"))
	} else if r.ContentLength > adminapi.MaxImport {
		return errLargeImport
	}
	im := importer{
		service: cfg.Pending,
		by:      r.actor(history.Import),
		options: adminapi.ImportOptions{Again: again, Broker: strings.TrimSpace(r.query.Get("broker"))},
	}
	if r.query.Get("queues") != "" {
		im.options.Queues, err = number(r, "queues", 0, math.MaxInt32)
		if err != nil {
			return err
		}
	}
	err = im.read(r.Context(), adminapi.Lines(http.MaxBytesReader(r.w, r.Body, adminapi.MaxImport)))
	if im.answer.Imported > 0 {
		cfg.changed(r, "import", "imported", im.answer.Imported)
	}
	var status int
	status, im.answer.Failure = judge(err)
	return respond(r.w, status, im.answer)
}

var errLargeImport = refuse(http.StatusRequestEntityTooLarge,
	"the body is larger than %d MiB; send the lines in several requests, as tminus pending import does",
	adminapi.MaxImport>>20)

// read imports every line before the first bad one.
func (im *importer) read(ctx context.Context, lines *bufio.Scanner) error {
	var bad error
	line := 1
	for ; lines.Scan(); line++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		var e adminapi.Entry
		e, bad = adminapi.ParseEntry(lines.Bytes())
		if bad != nil {
			break
		}
		im.batch = append(im.batch, e)
		im.lines = append(im.lines, line)
		im.bytes += len(lines.Bytes())
		if len(im.batch) >= importBatch || im.bytes >= importBatchBytes {
			if err := im.flush(ctx); err != nil {
				return err
			}
		}
	}
	if err := im.flush(ctx); err != nil {
		return err
	}
	_, large := errors.AsType[*http.MaxBytesError](lines.Err())
	switch err := lines.Err(); {
	case large:
		return errLargeImport
	case errors.Is(err, bufio.ErrTooLong):
		bad = adminapi.ErrLongLine
	case err != nil:
		return badRequest(fmt.Errorf("read the body: %w", err))
	case bad == nil:
		return nil
	}
	im.answer.Line = line
	return badRequest(bad)
}

func (im *importer) flush(ctx context.Context) error {
	done, err := im.service.Import(ctx, im.batch, im.options, im.by)
	im.answer.Add(done)
	if bad, ok := errors.AsType[*pending.BadImport](err); ok {
		im.answer.Line = im.lines[bad.Index]
		err = badRequest(err)
	}
	im.batch = nil
	im.lines = nil
	im.bytes = 0
	return err
}
