package server_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// holdOnEachQueue returns the TMINUS_IDs of four orders.
func (f *fixture) holdOnEachQueue() (ids []string) {
	c := f.dialBroker()
	for queue := range int32(4) {
		send := order(fmt.Sprint(queue), "UNIQ_KEY", fmt.Sprint("U-", queue), startAt, in(time.Hour))
		send.Queue = queue
		ids = append(ids, c.expect(codec.Success, send.Command()).Fields.Get("msgId"))
	}
	return ids
}

func TestAnImportIntoOtherQueuesMakesNoTwin(t *testing.T) {
	const allHeld = "0 new, 4 held, 0 gone, line 0"
	from := start(t)
	ids := from.holdOnEachQueue()
	first := from.export()
	equal(t, "on the same server", from.importLines(200, "queues=1", first), allHeld)

	to := from.another("a")
	equal(t, "elsewhere", to.importLines(200, "queues=2", first), "4 new, 0 held, 0 gone, line 0")
	to.start()
	for _, query := range []string{"", "queues=1", "queues=3&again=true"} {
		equal(t, "the same file with "+query, to.importLines(200, query, first), allHeld)
		equal(t, "another export with "+query, to.importLines(200, query, from.export()), allHeld)
		equal(t, "its own export with "+query, to.importLines(200, query, to.export()), allHeld)
	}
	for _, id := range ids {
		api[adminapi.Results](to, 200, "POST /messages/"+id+"/cancel", "")
	}
	equal(t, "what the cancels left", to.listed(""), nil)
	equal(t, "after the cancels", to.importLines(200, "queues=1", first), "0 new, 0 held, 4 gone, line 0")
}

func TestJoinedExportsMakeNoTwin(t *testing.T) {
	from := start(t)
	from.holdOnEachQueue()
	folded := from.another("a")
	folded.importLines(200, "queues=1", from.export())
	equal(t, "the import", from.another("a").importLines(200, "", from.export()+folded.export()),
		"4 new, 4 held, 0 gone, line 0")
}

func TestConcurrentImportsMakeNoTwin(t *testing.T) {
	from := start(t)
	from.holdOnEachQueue()
	to := from.another("a")
	var all sync.WaitGroup
	for queues, lines := range []string{from.export(), from.export(), from.export(), from.export()} {
		all.Go(func() {
			_, err := to.client().Import(t.Context(), []byte(lines), adminapi.ImportOptions{Queues: queues})
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	equal(t, "held", len(to.listed("")), 4)
}

func TestAnImportDoesNotFoldTwoMessagesIntoOne(t *testing.T) {
	from := start(t)
	ids := from.holdOnEachQueue()
	// Two stores can give out the same sequence number, which is all of an id but its last byte.
	lines := strings.Replace(from.export(), ids[1], ids[0][:30]+ids[1][30:], 1)
	contains(t, from.another("a").importLines(400, "queues=1", lines), "1 new", "line 2", "another held message")
}
