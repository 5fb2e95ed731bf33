package server_test

import (
	"archive/zip"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// The sample is a schedule and an embedded broker in format 1, as SIGKILL left them. Every later version must open it.
func TestADataDirectoryInFormat1Opens(t *testing.T) {
	f := prepare(t)
	sample, err := zip.OpenReader("testdata/data-dir-1.zip")
	must(t, err)
	must(t, os.CopyFS(f.cfg.DataDir, sample))
	must(t, sample.Close())
	f.cfg.Upstream, f.cfg.Broker.RetainFor = nil, 200*365*24*time.Hour
	f.start()

	equal(t, "what is held",
		fmt.Sprint(len(f.listed("")), len(f.listed("state=parked")), f.Pending.Schedule.Paused()),
		"3 1 [coupons orders]")
	equal(t, "the counts", api[adminapi.Levels](f, 200, "GET /levels", "").Levels[17].Held, 2)
	far, err := f.Pending.Schedule.CountDue(t.Context(),
		[]time.Time{time.Date(2099, 6, 1, 4, 30, 0, 0, time.UTC), time.Date(2099, 6, 1, 4, 31, 0, 0, time.UTC)})
	must(t, err)
	equal(t, "due in one minute of 2099", far, []int64{1})
	api[adminapi.Switched](f, 200, "POST /topics/orders/resume", "")
	for _, key := range []string{"sent", "订单-17", "refused"} {
		// the first may have come due by itself
		_, _ = f.client().Edit(t.Context(), adminapi.Release, key, adminapi.Edit{})
		f.advance(0)
	}
	bodies := func(topic string) (all []string) {
		records, err := f.Broker.Messages(topic)
		must(t, err)
		for _, r := range records {
			all = append(all, string(r.Body))
		}
		return all
	}
	equal(t, "released", bodies("orders"), []string{strings.Repeat("long body ", 60), "cancel if unpaid", "too large"})
	equal(t, "stored before", bodies("events"), []string{"consumed", "unread", "only in the log"})

	consumed, c := int64(0), f.dial(f.Addr())
	for queue := range 4 {
		offset, _ := c.call(codec.NewRequest(codec.QueryConsumerOffset,
			codec.Pair{Name: "consumerGroup", Value: "billing"}, codec.Pair{Name: "topic", Value: "events"},
			codec.Int("queueId", queue))).Fields.Int64("offset")
		consumed += offset
	}
	equal(t, "consumed by its group", consumed, 1)
	export, err := os.ReadFile("../../cmd/tminus/testdata/export-1.jsonl")
	must(t, err)
	contains(t, f.importLines(200, "", string(export)), "0 new, 0 held, 2 gone")
}
