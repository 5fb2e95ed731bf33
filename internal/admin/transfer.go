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

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/pending"
)

// An import's batch is stored while it has the import lock, and must not outlast that. A run is lines of one
// topic that followed one another in their export. Each run can cost a write of its own.
const (
	importBatch      = 1024
	importBatchBytes = 2 << 20
	importBatchRuns  = 256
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

// importer gathers the entries of one request into batches. It reads one while it stores the one before.
type importer struct {
	service *pending.Service
	options adminapi.ImportOptions
	by      history.Actor
	answer  adminapi.Imported
	storing errgroup.Group // it has the answer until it is waited for

	batch []adminapi.Entry
	lines []int
	bytes int
	runs  int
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
		im.add(e, line, len(lines.Bytes()))
		if len(im.batch) >= importBatch || im.bytes >= importBatchBytes || im.runs >= importBatchRuns {
			if err := im.flush(ctx); err != nil {
				return err
			}
		}
	}
	if err := cmp.Or(im.flush(ctx), im.storing.Wait()); err != nil {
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

func (im *importer) add(e adminapi.Entry, line, size int) {
	if last := len(im.batch) - 1; last < 0 || !follows(&e, &im.batch[last]) {
		im.runs++
	}
	im.batch = append(im.batch, e)
	im.lines = append(im.lines, line)
	im.bytes += size
}

func follows(e, before *adminapi.Entry) bool {
	return e.Export == before.Export && e.Number == before.Number+1 && e.Topic == before.Topic
}

// flush starts to store the batch. Its error is that of the one before.
func (im *importer) flush(ctx context.Context) error {
	batch := im.service.NewBatch(ctx, im.batch, im.options, im.by)
	if err := im.storing.Wait(); err != nil {
		return err
	}
	lines := im.lines
	im.storing.Go(func() error {
		done, err := im.service.Import(ctx, batch)
		im.answer.Add(done)
		if bad, ok := errors.AsType[*pending.BadImport](err); ok {
			im.answer.Line = lines[bad.Index]
			err = badRequest(err)
		}
		return err
	})
	im.batch = make([]adminapi.Entry, 0, len(im.batch))
	im.lines = nil
	im.bytes = 0
	im.runs = 0
	return nil
}
