package admin

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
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
	var gone error // the client has
	trouble := cfg.Pending.Export(r.Context(), q, func(line []byte) error {
		_, gone = out.Write(line)
		return gone
	})
	if _, incomplete := errors.AsType[pending.Incomplete](trouble); incomplete {
		_ = json.NewEncoder(out).Encode(adminapi.Failure{Error: trouble.Error()})
	} else if trouble != nil && gone == nil {
		return trouble
	}
	if out.Flush() == nil && trouble != nil {
		_ = http.NewResponseController(r.w).Flush()
		panic(http.ErrAbortHandler) // so that no client takes what it has for the whole
	}
	return nil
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
